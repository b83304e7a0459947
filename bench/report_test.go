package main

import (
	"slices"
	"testing"
)

func TestRowsAreJudgedByTheirMedians(t *testing.T) {
	ours := results{"fast": {3, 1, 2, 90}, "slow": {16}}
	stock := results{"peer": {10, 10, 11}}
	var got report
	got.add([]row{
		{title: "a", ours: "fast", stock: "peer", target: fasterBy(5)},
		{title: "b", ours: "fast", stock: "peer", target: fasterBy(6)},
		{title: "c", ours: "slow", stock: "peer", target: atMostTimes(1.5)},
		{title: "d", ours: "slow", stock: "peer", unit: mib, target: atMost(16, mib)},
		{title: "e", ours: "none", stock: "peer", target: fasterBy(2)},
		{title: "f", ours: "none", stock: "peer", optional: true},
	}, ours, stock)

	want := report{
		{"a", "ms", "4", "2.00", "90.0", "10.0", "11.0", "5.00x less", "5x less", "met"},
		{"b", "ms", "4", "2.00", "90.0", "10.0", "11.0", "5.00x less", "6x less", "MISSED"},
		{"c", "ms", "1", "16.0", "16.0", "10.0", "11.0", "1.60x more", "at most 1.5x stock", "MISSED"},
		{"d", "MiB", "1", "16.0", "16.0", "10.0", "11.0", "1.60x more", "at most 16 MiB", "met"},
		{"e", "ms", "0", "-", "-", "10.0", "11.0", "-", "2x less", "NO SAMPLES"},
	}
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
