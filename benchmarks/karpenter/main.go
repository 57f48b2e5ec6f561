// Runs Karpenter for the benchmarks: `solve` its scheduler, on the workload and catalog on standard input, and
// `control` its whole controller, whose CRDs `crds` prints.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

const (
	mostRuns = 3
	// A run that takes longer than this is not repeated.
	longRun = 10 * time.Second
)

type input struct {
	Items []json.RawMessage `json:"items"`
	// The output of `joiner catalog -o json`, by the name of the EC2NodeClass.
	Catalogs map[string][]catalogEntry `json:"catalogs"`
}

func main() {
	limit := flag.Duration("limit", 5*time.Minute, "when to stop a run of the scheduler")
	flag.Parse()
	commands := map[string]func() error{"solve": func() error { return run(*limit) }, "control": control, "crds": printCRDs}
	err := errors.New("the commands are solve, control and crds")
	if command, found := commands[flag.Arg(0)]; found {
		err = command()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Prints the run with the median time.
func run(limit time.Duration) error {
	log.SetLogger(logr.Discard())
	var given input
	if err := json.NewDecoder(os.Stdin).Decode(&given); err != nil {
		return fmt.Errorf("reading the input: %w", err)
	}
	load, err := readWorkload(given)
	if err != nil {
		return err
	}
	ctx := options.ToContext(context.Background(), &options.Options{IgnoreDRARequests: true})
	var runs []outcome
	for len(runs) < mostRuns {
		latest, err := solve(ctx, load, limit)
		if err != nil {
			return err
		}
		runs = append(runs, latest)
		if !latest.Finished || runs[0].Seconds > longRun.Seconds() {
			break
		}
	}
	slices.SortFunc(runs, bySeconds)
	return json.NewEncoder(os.Stdout).Encode(runs[(len(runs)-1)/2])
}
