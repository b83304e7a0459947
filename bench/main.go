// Bench measures Numinous beside stock runsc of the same gVisor version, back to
// back on one machine, and holds the results to the project's targets. Run it
// with "make bench".
//
// Both sides run the same code below, through the system interface. Ours is a
// real numinousd, timed through its HTTP API. The last groups hold it against
// itself: history on against off, and a large input against a small one.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A group is the rows that come from one experiment.
type group struct {
	name    string
	samples int // by default
	measure experiment
	rows    []row
	sides   sides
}

// An experiment returns what is judged, and what that is held against.
type experiment func(ctx context.Context, ours *numinous, stock system, samples int) (judged, baseline results, err error)

var againstStock = sides{"OURS", "STOCK"}

// Memory goes first: pools that other groups leave behind would blur it.
var groups = []group{
	{"memory", 5, onBoth(measureMemory), memoryRows, againstStock},
	{"create", 30, onBoth(measureCreate), createRows, againstStock},
	{"mounts", 30, measureMounts, mountsRows, sides{"MOUNTED", "PLAIN"}},
	{"exec", 200, onBoth(measureExec), execRows, againstStock},
	{"clients", 300, measureClients, clientsRows, sides{"CLIENT", "RAW HTTP"}},
	{"forks", 5, onBoth(measureForks), forksRows, againstStock},
	{"heavy", 8, onBoth(measureHeavy), heavyRows, againstStock},
	{"microvm", 6, measureMicroVM, microVMRows, sides{"OURS", "QEMU"}},
	{"bucket", 8, measureBucket, bucketRows, sides{"BUCKET", "LOCAL DISK"}},
	{"files", 5, onBoth(measureFiles), filesRows, againstStock},
	{"network", 5, measureNetwork, networkRows, againstStock},
	{"docker", 5, measureDocker, dockerRows, againstStock},
	{"inside", 20, measureInside, insideRows, sides{"DIRECT", "BY COMMAND"}},
	{"model-proxy", 10, measureModelProxy, modelProxyRows, sides{"PROXY", "BASELINE"}},
	{"credit", 20, measureCredit, creditRows, sides{"RESUME", "REWIND"}},
	{"cluster", 30, measureCluster, clusterRows, sides{"CLUSTER", "ONE MACHINE"}},
	{"scale", 1000, measureScale, scaleRows, sides{"SIMULATED, FULL", "BEFORE THE FILL"}},
	{"rom-upload", 3, measureROMUpload, romUploadRows, sides{"AGAIN", "FIRST"}},
	{"build", 5, measureBuild, buildRows, sides{"CACHE", "NO CACHE"}},
	{"usage", 50, measureUsage, usageRows, sides{"1M SPANS", "100K"}},
	{"overhead", 10, measureOverhead, overheadRows, sides{"HISTORY ON", "OFF"}},
	{"admission", 500, measureAdmission, admissionRows, sides{"WITH", "WITHOUT"}},
	{"neighbour", 20, measureNeighbour, neighbourRows, sides{"BESIDE", "ALONE"}},
	{"queue", 30, measureQueue, queueRows, sides{"100,000", "10,000"}},
	{"long", 50, measureLong, longRows, sides{"LATE", "EARLY"}},
	{"trials", 50, measureTrials, trialsRows, sides{"100,000 TRIALS", "10,000"}},
	{"console", 50, measureConsole, consoleRows, sides{"LARGE", "SMALL"}},
	largeGroup("large-memory", 8<<10, mib, largeMemory),
	largeGroup("large-files", 300_000, count, largeFiles),
	largeGroup("large-images", 500, count, largeImages),
	largeGroup("large-fleet", 500, count, largeFleet),
	largeGroup("large-forks", 1000, count, largeForks),
	largeGroup("large-steps", 10_000, count, largeSteps),
}

// onBoth takes the same measure of our system and then of runsc.
func onBoth(measure func(context.Context, system, int) (results, error)) experiment {
	return func(ctx context.Context, ours *numinous, stock system, n int) (_, _ results, err error) {
		var got [2]results
		for i, s := range []system{ours, stock} {
			got[i], err = measure(ctx, s, n)
			if err := errors.Join(err, s.clear(ctx)); err != nil {
				return nil, nil, fmt.Errorf("%v: %w", s, err)
			}
		}
		return got[0], got[1], nil
	}
}

func main() {
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	runsc := flag.String("runsc", "", "the stock runsc binary, with its sidecars beside it")
	rows := flag.String("rows", strings.Join(names, ","), "the groups of rows to measure")
	samples := flag.Int("samples", 0, "samples for each row (default: a number that suits the row)")
	flag.Float64Var(&largeScale, "scale", 1, "the share of their full size that the inputs of the large-* groups have")
	flag.Parse()

	chosen := strings.Split(*rows, ",")
	unknown := slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) })
	if *runsc == "" || unknown || *samples < 0 || largeScale <= 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *runsc, chosen, *samples)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, runsc string, chosen []string, samples int) (err error) {
	ours, err := startNuminous(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ours.close()) }()
	stock, err := startRunsc(ctx, runsc)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stock.close()) }()

	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return err
	}
	var table report
	// What was measured before a failure or an interrupt is still worth reading.
	defer func() {
		fmt.Printf("\nLinux %s, %d cores\n", unix.ByteSliceToString(host.Release[:]), runtime.NumCPU())
		err = errors.Join(err, table.print(os.Stdout))
	}()
	for _, g := range groups {
		if !slices.Contains(chosen, g.name) {
			continue
		}
		n := g.samples
		if samples > 0 {
			n = samples
		}
		fmt.Fprintln(os.Stderr, "measuring", g.name)
		judged, baseline, err := g.measure(ctx, ours, stock, n)
		if err := errors.Join(err, ours.clear(ctx)); err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		table.add(g.sides, g.rows, judged, baseline)
	}
	return nil
}
