package main

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/numinous-sandbox/numinous/e2e/browser"
)

// consoleButtons are pressed in order, on one load of a machine's page. The fork's
// page follows from its button, so those after it act on the fork.
var consoleButtons = []struct {
	label string
	asks  bool // in a dialog
	done  string
}{
	{"Open a terminal here", false, browser.Find(".xterm-rows", "#")},
	{"Rewind here", true, browser.Find(".badge", "Undone by a rewind") + ` && !document.querySelector("dialog")`},
	{"Fork here", true, browser.Find(".about", "Forked from")},
	{"Suspend", false, browser.Find("button", "Resume")},
	{"Resume", false, browser.Find("button", "Suspend")},
	{"Destroy", true, "!" + browser.Find("button", "Destroy")},
}

func buttonRows() (rows []row) {
	for _, b := range consoleButtons {
		rows = append(rows, row{title: "Press " + b.label, ours: b.label, stock: b.label, target: atMost(1000, ms)})
	}
	return rows
}

// timeButtons acts just before some steps, each earlier than the last, so that each rewind undoes one.
func timeButtons(tab *browser.Tab, machine string, steps, n int, got results) error {
	for ; n > 0 && steps > 1; n-- {
		steps -= 1 + rand.IntN(max(steps/(2*n), 1))
		if err := errors.Join(tab.Open(fmt.Sprintf("%s?step=%d&at=before", machine, steps)), tab.Until(browser.Find(".output", ""))); err != nil {
			return err
		}
		for _, b := range consoleButtons {
			took, err := press(tab, b.label, b.asks, b.done)
			if err != nil {
				return fmt.Errorf("%s: %w", b.label, err)
			}
			got.add(b.label, took)
		}
	}
	return nil
}

// press returns the milliseconds from a button's last click until a condition holds.
func press(tab *browser.Tab, label string, asks bool, done string) (float64, error) {
	const clock = `addEventListener("click", () => { window.pressed = performance.now(); window.shown = ` + shownAt + ` }, {once: true, capture: true})`
	button := "button"
	if asks {
		if err := tab.Click(button, label); err != nil {
			return 0, err
		}
		button = "dialog button"
	}
	if _, err := browser.Eval[any](tab, fmt.Sprintf(clock, done)); err != nil {
		return 0, err
	}
	if err := tab.Click(button, label); err != nil {
		return 0, err
	}
	return browser.Eval[float64](tab, "shown.then((at) => at - pressed)")
}
