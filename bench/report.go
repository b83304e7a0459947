package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// The units of samples.
const (
	ms    = "ms"
	mib   = "MiB"
	count = "count"
)

// results holds one system's samples, by the name of their series.
type results map[string][]float64

func (r results) add(series string, sample float64) { r[series] = append(r[series], sample) }

func (r results) addTime(series string, d time.Duration) {
	r.add(series, float64(d)/float64(time.Millisecond))
}

func (r results) addBytes(series string, n float64) { r.add(series, n/(1<<20)) }

func timed(do func() error) (time.Duration, error) {
	start := time.Now()
	err := do()
	return time.Since(start), err
}

// percentile returns the sample of the nearest rank.
func percentile(samples []float64, p float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(p*float64(len(samples))/100))-1]
}

// A row compares one of our series with one of the baseline's, which is usually runsc.
type row struct {
	title       string
	ours, stock string
	unit        string  // ms if empty
	target      *target // nil if the row only informs
	paired      bool    // the samples were taken two by two, and their ratios are judged
	optional    bool    // left out if we have no samples
}

// A target judges two medians.
type target struct {
	text string
	met  func(ours, stock float64) bool
}

func fasterBy(factor float64) *target {
	return &target{fmt.Sprintf("%gx less", factor), func(ours, stock float64) bool { return ours*factor <= stock }}
}

func atMostTimes(factor float64) *target {
	return &target{fmt.Sprintf("at most %gx", factor), func(ours, stock float64) bool { return ours <= stock*factor }}
}

func atMost(limit float64, unit string) *target {
	return &target{fmt.Sprintf("at most %g %s", limit, unit), func(ours, _ float64) bool { return ours <= limit }}
}

// The verdicts on a row that has a target.
const (
	met       = "met"
	missed    = "MISSED"
	noSamples = "NO SAMPLES"
)

// sides names the two series of a row.
type sides [2]string

// report is the cells of the table, with a heading wherever the sides change.
type report struct {
	lines [][]string
	sides sides
}

func (t *report) add(s sides, rows []row, ours, stock results) {
	if s != t.sides {
		t.sides = s
		t.lines = append(t.lines, nil, []string{"MEASURE", "UNIT", "N", s[0] + " p50", "p95", s[1] + " p50", "p95", "RATIO", "TARGET", "RESULT"})
	}
	for _, r := range rows {
		if a, b := ours[r.ours], stock[r.stock]; len(a) > 0 || !r.optional {
			t.lines = append(t.lines, r.cells(a, b))
		}
	}
}

func (r row) cells(ours, stock []float64) []string {
	cells := []string{r.title, cmp.Or(r.unit, ms), fmt.Sprint(len(ours))}
	for _, samples := range [][]float64{ours, stock} {
		if len(samples) == 0 {
			cells = append(cells, "-", "-")
		} else {
			cells = append(cells, number(percentile(samples, 50)), number(percentile(samples, 95)))
		}
	}
	ratio, goal, verdict := "-", "", ""
	if r.target != nil {
		goal, verdict = r.target.text, noSamples
	}
	if len(ours) > 0 && len(stock) > 0 {
		a, b := percentile(ours, 50), percentile(stock, 50)
		if ratio = number(b/a) + "x less"; a > b {
			ratio = number(a/b) + "x more"
		}
		if r.paired {
			low, mid, high := pairRatios(ours, stock)
			a, b, ratio = mid, 1, fmt.Sprintf("%.3fx (%.3f to %.3f)", mid, low, high)
		}
		if r.target != nil {
			if verdict = missed; r.target.met(a, b) {
				verdict = met
			}
		}
	}
	return append(cells, ratio, goal, verdict)
}

// pairRatios returns the median ratio of the pairs, between bounds that hold the
// true median 95 times in 100. Fewer than six pairs give only their whole range.
func pairRatios(a, b []float64) (low, median, high float64) {
	n := len(a)
	ratios := make([]float64, n)
	for i := range n {
		ratios[i] = a[i] / b[i]
	}
	slices.Sort(ratios)
	// How many ratios lie below the true median is binomial.
	trim, exactly := 0, math.Pow(0.5, float64(n))
	for tail := exactly; ; trim++ {
		exactly *= float64(n-trim) / float64(trim+1)
		if tail += exactly; tail > 0.025 {
			return ratios[trim], (ratios[(n-1)/2] + ratios[n/2]) / 2, ratios[n-1-trim]
		}
	}
}

// number keeps three digits or more.
func number(n float64) string {
	switch {
	case n < 10:
		return fmt.Sprintf("%.2f", n)
	case n < 100:
		return fmt.Sprintf("%.1f", n)
	}
	return fmt.Sprintf("%.0f", n)
}

func (t report) print(w io.Writer) error {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	var targets, reached int
	for _, cells := range t.lines {
		fmt.Fprintln(tw, strings.Join(cells, "\t"))
		switch {
		case slices.Contains(cells, met):
			reached++
			targets++
		case slices.Contains(cells, missed), slices.Contains(cells, noSamples):
			targets++
		}
	}
	fmt.Fprintf(tw, "\n%d of %d targets met, judged by p50. N counts the samples on the left.\n", reached, targets)
	fmt.Fprintln(tw, "A ratio with a range is the median over pairs of runs, and its 95% confidence interval.")
	return tw.Flush()
}
