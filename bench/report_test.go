package main

import (
	"slices"
	"testing"
)

func TestRowsAreJudgedByTheirMedians(t *testing.T) {
	ours := results{"fast": {3, 1, 2, 90}, "slow": {16}}
	stock := results{"peer": {10, 10, 11}}
	var got report
	got.add(sides{}, []row{
		{title: "a", ours: "fast", stock: "peer", target: fasterBy(5)},
		{title: "b", ours: "fast", stock: "peer", target: fasterBy(6)},
		{title: "c", ours: "slow", stock: "peer", target: atMostTimes(1.5)},
		{title: "d", ours: "slow", stock: "peer", unit: mib, target: atMost(16, mib)},
		{title: "e", ours: "none", stock: "peer", target: fasterBy(2)},
		{title: "f", ours: "none", stock: "peer", optional: true},
	}, ours, stock)

	want := [][]string{
		{"a", "ms", "4", "2.00", "90.0", "10.0", "11.0", "5.00x less", "5x less", "met"},
		{"b", "ms", "4", "2.00", "90.0", "10.0", "11.0", "5.00x less", "6x less", "MISSED"},
		{"c", "ms", "1", "16.0", "16.0", "10.0", "11.0", "1.60x more", "at most 1.5x", "MISSED"},
		{"d", "MiB", "1", "16.0", "16.0", "10.0", "11.0", "1.60x more", "at most 16 MiB", "met"},
		{"e", "ms", "0", "-", "-", "10.0", "11.0", "-", "2x less", "NO SAMPLES"},
	}
	if !slices.EqualFunc(got.lines, want, slices.Equal) {
		t.Errorf("got  %q\nwant %q", got.lines, want)
	}
}

// The host slows down threefold, and one run is an outlier, yet every other pair shows the same few percent.
func TestPairsAreJudgedByTheirRatios(t *testing.T) {
	off := []float64{100, 100, 100, 100, 100, 300, 300, 300, 300, 300}
	on := []float64{101, 102, 103, 103, 400, 309, 312, 312, 312, 318}
	got := row{paired: true, target: atMostTimes(1.05)}.cells(on, off)[7:]
	if want := []string{"1.035x (1.020 to 1.060)", "at most 1.05x", "met"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
