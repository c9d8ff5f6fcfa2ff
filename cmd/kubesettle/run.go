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

// Runs mostly wait, so a few at once suit even a small machine.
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
		Args: onlyAfterDash,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if workers < 1 {
				return usageError(cmd, errors.New("--workers must be at least 1"))
			}
			return flags.judge(cmd, argv, func(ctx context.Context, s *session) (outcome, reports.Verdict, error) {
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

// run judges the job once, with further platforms added.
func (s *session) run(ctx context.Context, matrix *engine.Matrix, added ...platform.Behavior) (*reports.Result, error) {
	var label string
	for _, behavior := range added {
		label += " on " + behavior.String()
	}
	scenario, err := s.scenario(s.logOf(label))
	if err != nil {
		return nil, err
	}
	scenario.Platform = append(scenario.Platform, added...)
	observers := stages.Observers{Writes: s.keep, Matrix: matrix}
	if len(added) == 0 { // only the first run shows its progress, since the matrix's others run in parallel
		observers.Progress = s.progress.show
	}
	result, err := stages.Run(ctx, scenario, observers)
	if err != nil {
		return nil, err
	}
	result.Rerun = s.rerun(nil, platformFlags(added))
	s.finish(result)
	return result, nil
}

// platformFlags returns the flags that rerun one cell of the matrix.
func platformFlags(added []platform.Behavior) (args []string) {
	for _, behavior := range added {
		args = append(args, "--platform", behavior.String())
	}
	return args
}

// runMatrix runs the job on every platform. It runs the plain job first, since an
// operator that cannot start would fail everywhere alike.
func (s *session) runMatrix(ctx context.Context, workers int) (*reports.Suite, error) {
	cells := slices.DeleteFunc(platform.All(), func(b platform.Behavior) bool { return slices.Contains(s.Platforms, b.String()) })
	suite := &reports.Suite{Results: make([]*reports.Result, 1+len(cells))}
	var (
		mu   sync.Mutex
		done int
	)
	record := func(place int, name string, result *reports.Result) {
		mu.Lock()
		defer mu.Unlock()
		suite.Results[place], done = result, done+1
		standing := string(result.Verdict)
		if result.Refused {
			standing = "refused"
		}
		s.progress.show(fmt.Sprintf("%d of %d platforms: %s %s", done, len(suite.Results), name, standing))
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
	// A run that fails because a parallel run was using its port is repeated in a second round, one at a time.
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
					result = s.failedCell(base, cell, err)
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

// hasFixedPort reports whether two runs would need the same port of this machine.
func (j *job) hasFixedPort() bool {
	return !sandbox.Probe().Namespaces && slices.ContainsFunc(j.Processes, func(p scenariofile.Process) bool { return p.WebhookPort != 0 })
}

// failedCell is the inconclusive result of a platform on which the job cannot
// run, so that the rest of the matrix is still reported.
func (s *session) failedCell(base *reports.Result, cell platform.Behavior, err error) *reports.Result {
	return &reports.Result{
		Name: base.Name, Verdict: reports.Inconclusive, Reason: "it could not run on this platform\n" + inCommandLineTerms(err.Error()),
		Seed: base.Seed, Backend: base.Backend, Platform: append(slices.Clone(base.Platform), cell.String()), RealClock: base.RealClock,
		Rerun: s.rerun(nil, platformFlags([]platform.Behavior{cell})), Refused: engine.IsRefusedObject(err),
	}
}
