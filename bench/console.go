package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/browser"
)

const (
	consoleSandboxes = 10_000
	// consoleSteps for each sample make 5,000 by default. The small history has only this many.
	consoleSteps = 100
	scrubsToLoad = 10
)

// otherPages are the rest of the console's menu.
var otherPages = strings.Fields("runs batches gpus templates roms volumes usage limits reservations keys webhooks shares")

// loaded holds on a page that exists, once all its requests have succeeded.
var loaded = browser.Find("h1", "") + " && !" + browser.Find("h1", "Not found") + ` && !document.querySelector(".skeleton, .notice.bad")`

func pageRows() (rows []row) {
	for _, page := range otherPages {
		rows = append(rows, row{title: "Load /" + page, ours: page, stock: page, target: atMost(1000, ms)})
	}
	return rows
}

var consoleRows = slices.Concat([]row{
	{title: "Load the fleet", ours: "fleet", stock: "fleet", target: atMost(1000, ms)},
	{title: "The same, until its charts are drawn", ours: "charts", stock: "charts", target: atMost(1000, ms)},
	{title: "Load the trials", ours: "trials", stock: "trials", target: atMost(1000, ms)},
	{title: "Load a machine, with a step's output", ours: "machine", stock: "machine", target: atMost(1000, ms)},
	{title: "Scrub to any step's output", ours: "output", stock: "output", target: atMost(100, ms)},
	{title: "Scrub to any step's file diff", ours: "changes", stock: "changes", target: atMost(100, ms)},
}, pageRows(), buttonRows())

// measureConsole times a real browser on a small server, and again once that has
// 10,000 sandboxes and a long history.
func measureConsole(ctx context.Context, _ *numinous, _ system, n int) (large, small results, err error) {
	ours, err := startNuminous(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, ours.close()) }()
	tab, err := signIn(ctx, ours)
	if err != nil {
		return nil, nil, err
	}
	defer tab.Close()
	small, err = timeConsole(ctx, ours, tab, consoleSteps, n)
	if err == nil {
		err = ours.clear(ctx)
	}
	if err == nil {
		err = seedTrials(ctx, ours.server, consoleSandboxes)
	}
	if err == nil {
		large, err = timeConsole(ctx, ours, tab, n*consoleSteps, n)
	}
	return large, small, err
}

// signIn returns a browser that shows the fleet. The caller must close it.
func signIn(ctx context.Context, ours *numinous) (*browser.Tab, error) {
	link, err := ours.server.Client.SignInLink(ctx)
	if err != nil {
		return nil, err
	}
	tab, err := browser.Start(ctx)
	if err != nil {
		return nil, err
	}
	if err = tab.Open(link.URL); err == nil {
		err = tab.Until(browser.Find("h1", "Fleet"))
	}
	if err != nil {
		tab.Close()
		return nil, err
	}
	return tab, nil
}

// shownAt is the page's clock once a condition holds and that frame has been painted.
const shownAt = `new Promise((done) => {
	const check = () => (%s) ? requestAnimationFrame(() => setTimeout(() => done(performance.now()))) : setTimeout(check, 1);
	check();
})`

// timeConsole runs a history of some steps, reads it, and acts on it.
func timeConsole(ctx context.Context, ours *numinous, tab *browser.Tab, steps, n int) (results, error) {
	if err := tab.Open("about:blank"); err != nil { // or it would poll meanwhile
		return nil, err
	}
	sb, err := ours.createAs(ctx, ours.spec)
	for i := 1; i <= steps && err == nil; i++ {
		_, err = sb.client.Run(ctx, sb.ID, api.RunCommand{Command: fmt.Sprintf("echo '(%d)' > /f; echo '(%[1]d)'", i)})
	}
	if err != nil {
		return nil, err
	}
	got, machine := results{}, ours.server.URL+"/sandboxes/"+sb.ID
	type load struct{ series, url, ready string }
	pages := []load{
		{"fleet", ours.server.URL, browser.Find("a.name", sb.ID[:12])},
		{"charts", "", `document.querySelectorAll(".chart canvas").length === 2`},
		{"trials", ours.server.URL + "/trials", browser.Find("a.name, .empty", "")},
		{"machine", machine, browser.Find(".output", fmt.Sprintf("(%d)", steps))},
	}
	for _, page := range otherPages {
		pages = append(pages, load{page, ours.server.URL + "/" + page, loaded})
	}
	loads := max(n/scrubsToLoad, 1)
	for range loads {
		for _, page := range pages {
			if page.url != "" { // or else it is a later moment of the same load
				if err := tab.Open(page.url); err != nil {
					return nil, err
				}
			}
			took, err := browser.Eval[float64](tab, fmt.Sprintf(shownAt, page.ready))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", page.series, err)
			}
			got.add(page.series, took)
		}
	}
	return got, errors.Join(
		timeScrubs(tab, machine, "output", ".output", steps, n, got), timeScrubs(tab, machine, "changes", ".diff .added", steps, n, got),
		timeButtons(tab, machine, steps, loads, got),
	)
}

// timeScrubs moves the slider to steps that it has not seen, and waits for each to show in a pane.
func timeScrubs(tab *browser.Tab, machine, pane, selector string, steps, n int, got results) error {
	const scrub = `(async () => {
		const slider = document.querySelector("input[type=range]"), began = performance.now();
		slider.value = %d;
		slider.dispatchEvent(new Event("input", {bubbles: true}));
		return await ` + shownAt + ` - began;
	})()`
	if err := errors.Join(tab.Open(machine+"?pane="+pane), tab.Until(browser.Find(selector, ""))); err != nil {
		return err
	}
	for _, i := range rand.Perm(steps - 1)[:min(n, steps-1)] {
		took, err := browser.Eval[float64](tab, fmt.Sprintf(scrub, i+1, browser.Find(selector, fmt.Sprintf("(%d)", i+1))))
		if err != nil {
			return fmt.Errorf("scrubbing the %s: %w", pane, err)
		}
		got.add(pane, took)
	}
	return nil
}
