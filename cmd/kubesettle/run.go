package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/kubesettle/kubesettle/cmd/kubesettle/internal/scenariofile"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/run/process"
	"github.com/kubesettle/kubesettle/internal/run/sandbox"
	"github.com/kubesettle/kubesettle/internal/run/stages"
	"github.com/kubesettle/kubesettle/reports"
)

// defaultMatrixWorkers is how many platforms --platform all runs at once. A run mostly waits, so even a small machine copes with four.
const defaultMatrixWorkers = 4

func newRunCommand() *cobra.Command {
	var (
		flags   sessionFlags
		workers int
	)
	cmd := &cobra.Command{
		Use:   "run [flags] -- OPERATOR [ARG...]",
		Short: "Judge an unmodified operator",
		Long: `Start a simulated cluster, load the manifests, run the operator against it, and
say whether its writes stop. It gets the surroundings of its Pod, and none of your
variables, credentials or network. On Linux, most run in virtual time.

The operator's arguments and variables may hold these placeholders:
  {{args}}          its container's arguments, which it gets anyway if it has no others
  {{port}}          a free port; every {{port:NAME}} of one name is the same
  {{webhook-port}}  a free port, to which its webhook calls are sent
  {{cert-dir}}      a folder with tls.crt, tls.key and ca.crt
  {{kubeconfig}}    its kubeconfig
  {{namespace}}     its namespace

Exit status: 0 converged, 1 diverged, 2 bad usage or input, 3 inconclusive.`,
		Example: `  # An install bundle and a sample, which must become Ready
  kubesettle run -f dist/install.yaml -f config/samples --require-condition Ready -- ./bin/manager

  # A Helm chart, on GKE Autopilot
  helm template ./chart --include-crds | kubesettle run -f - -f sample.yaml --platform autopilot -- ./operator

  # Every platform, with a report for CI
  kubesettle run -f manifests/ --platform all --junit report.xml -- ./bin/manager

  # Steps, assertions and several processes
  kubesettle run --scenario upgrade.yaml`,
		Args: requireArgsAfterDash,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if workers < 1 {
				return usageError(cmd, errors.New("--workers must be at least 1"))
			}
			return flags.runAndReport(cmd, argv, func(ctx context.Context, s *session) (resultOrSuite, reports.Verdict, error) {
				if s.matrix {
					suite, err := s.runMatrix(ctx, workers)
					return suite, suite.Verdict(), err
				}
				result, err := s.run(ctx, nil)
				if err != nil {
					return nil, "", err
				}
				return result, result.Verdict, nil
			})
		},
	}
	flags.register(cmd)
	cmd.Flag("platform").Usage += "; all runs the matrix"
	cmd.Flags().IntVar(&workers, "workers", defaultMatrixWorkers, "the `NUMBER` of platforms of the matrix to run at once")
	return cmd
}

// run runs the scenario once, on the scenario's own platforms plus the added ones. The matrix argument is nil unless the run is part
// of --platform all.
func (s *session) run(ctx context.Context, matrix *engine.Matrix, added ...platform.Behavior) (*reports.Result, error) {
	var label string
	for _, behavior := range added {
		label += " on " + behavior.String()
	}
	scenario, err := s.buildScenario(s.logWriters(label))
	if err != nil {
		return nil, err
	}
	scenario.Platform = append(scenario.Platform, added...)
	observers := stages.Observers{Writes: s.onWrites, Matrix: matrix}
	if len(added) == 0 { // the runs that add a platform are parallel, and cannot share the one progress line
		observers.Progress = s.progress.show
	}
	result, err := stages.Run(ctx, scenario, observers)
	if err != nil {
		return nil, err
	}
	result.Rerun = s.rerunCommand(nil, platformFlags(added))
	s.prepareForReport(result)
	return result, nil
}

// platformFlags returns a --platform flag for each added platform.
func platformFlags(added []platform.Behavior) (args []string) {
	for _, behavior := range added {
		args = append(args, "--platform", behavior.String())
	}
	return args
}

// runMatrix runs the scenario on every platform, for --platform all. It first runs with no platform added, so that an operator that
// cannot start fails once, and not on every platform.
func (s *session) runMatrix(ctx context.Context, workers int) (*reports.Suite, error) {
	cells := slices.DeleteFunc(platform.All(), func(b platform.Behavior) bool { return slices.Contains(s.Platforms, b.String()) })
	suite := &reports.Suite{Results: make([]*reports.Result, 1+len(cells))}
	var (
		mu   sync.Mutex
		done int
	)
	record := func(index int, name string, result *reports.Result) {
		mu.Lock()
		defer mu.Unlock()
		suite.Results[index], done = result, done+1
		status := string(result.Verdict)
		if result.Refused {
			status = "refused"
		}
		s.progress.show(fmt.Sprintf("%d of %d platforms: %s %s", done, len(suite.Results), name, status))
	}
	matrix := new(engine.Matrix)
	base, err := s.run(ctx, matrix)
	if err != nil {
		return suite, err
	}
	record(0, "stock", base)

	if s.hasFixedPort() {
		workers = 1
	}
	// Parallel runs can collide on a TCP port. The second iteration repeats, one at a time, the runs that failed for that reason.
	for _, limit := range []int{workers, 1} {
		var group errgroup.Group
		group.SetLimit(limit)
		for i, cell := range cells {
			if suite.Results[1+i] != nil {
				continue
			}
			group.Go(func() error {
				result, err := s.run(ctx, matrix, cell)
				if ctx.Err() != nil || err != nil && limit > 1 && strings.Contains(strings.ToLower(err.Error()), process.PortInUse) {
					return ctx.Err()
				}
				if err != nil {
					result = s.failedCellResult(base, cell, err)
				}
				result.Optional = true
				record(1+i, cell.String(), result)
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return suite, err
		}
	}
	return suite, nil
}

// hasFixedPort reports whether parallel runs would collide on a webhook port: the user has fixed the port, and this machine cannot
// give each run its own network namespace.
func (c *scenarioConfig) hasFixedPort() bool {
	return !sandbox.Probe().Namespaces && slices.ContainsFunc(c.Processes, func(p scenariofile.Process) bool { return p.WebhookPort != 0 })
}

// failedCellResult turns the error of a run on one platform into an inconclusive result, so that the other platforms are still
// reported.
func (s *session) failedCellResult(base *reports.Result, cell platform.Behavior, err error) *reports.Result {
	return &reports.Result{
		Name: base.Name, Verdict: reports.Inconclusive, Reason: "it could not run on this platform\n" + inCommandLineTerms(err.Error()),
		Seed: base.Seed, Backend: base.Backend, Platform: append(slices.Clone(base.Platform), cell.String()), RealClock: base.RealClock,
		Rerun: s.rerunCommand(nil, platformFlags([]platform.Behavior{cell})), Refused: engine.IsRefusedObject(err),
	}
}
