package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/reports"
)

// jobIndexVariable is the environment variable that tells each Pod of an Indexed Job its index, counting from 0.
const jobIndexVariable = "JOB_COMPLETION_INDEX"

type fuzzFlags struct {
	cases, workers, shards int
	time                   time.Duration
	shard, saveIn          string
	keepGoing              bool
	only, pins, failOn     []string
}

func newFuzzCommand() *cobra.Command {
	var (
		flags  sessionFlags
		search fuzzFlags
	)
	cmd := &cobra.Command{
		Use:   "fuzz [flags] -- OPERATOR [ARG...]",
		Short: "Search for resources and platforms on which an operator loops",
		Long: `Judge the operator as 'kubesettle run' does, on case after case: with its custom
resources varied within their schemas, on other platforms, and with later edits and
faults. A failure is shrunk and saved, and saved cases are replayed first.

A case takes some seconds. With several workers, give the operator
{{port}} wherever it listens.

Exit status: 0 converged, 1 diverged, 2 bad usage or input, 3 inconclusive.`,
		Example: `  # Ten minutes on four workers
  kubesettle fuzz -f config/crd/bases -f config/samples --time 10m --workers 4 -- ./bin/manager --health-probe-bind-address=:{{port}}

  # One of eight CI jobs; in an Indexed Job, --shards 8 is enough
  kubesettle fuzz --scenario scenario.yaml --shard 3/8 --json shard-3.json

  # Only replay the failures that were saved
  kubesettle fuzz --scenario scenario.yaml --cases 0`,
		Args: requireArgsAfterDash,
		RunE: func(cmd *cobra.Command, argv []string) error {
			options, err := search.options(cmd, os.Getenv(jobIndexVariable))
			if err != nil {
				return usageError(cmd, err)
			}
			return flags.runAndReport(cmd, argv, func(ctx context.Context, s *session) (resultOrSuite, reports.Verdict, error) {
				if search.workers > 1 && s.hasFixedPort() {
					return nil, "", errors.New("workers cannot share one webhook port; give the operator {{webhook-port}} to listen on")
				}
				return s.runFuzzer(ctx, options)
			})
		},
	}
	flags.register(cmd)
	search.register(cmd)
	return cmd
}

func (f *fuzzFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.cases, "cases", 0, "the `NUMBER` of cases to try; 0 only replays saved ones (default 40, or no bound with --time)")
	flags.DurationVar(&f.time, "time", 0, "the `TIME` to search for; shrinking a failure comes on top")
	flags.IntVar(&f.workers, "workers", 1, "the `NUMBER` of cases to judge at once")
	flags.StringVar(&f.shard, "shard", "", "search one share of the cases, as `NUMBER/COUNT`, from 1")
	flags.IntVar(&f.shards, "shards", 0, "the `COUNT` of shards, when "+jobIndexVariable+" says which this is")
	flags.StringVar(&f.saveIn, "save-in", "kubesettle-cases", "replay the cases in `FOLDER`, and save failures there")
	flags.BoolVar(&f.keepGoing, "keep-going", true, "search on past a failure, and report each root cause once; false stops at the first")
	flags.StringSliceVar(&f.only, "only", nil, "vary only these `DIMENSIONS`: specs, clusters, histories, schedules")
	flags.StringArrayVar(&f.pins, "pin", nil, "keep a field as it is, as `[KIND:]PATH`, such as spec.image (repeatable)")
	flags.StringSliceVar(&f.failOn, "fail-on", nil, "also fail on these `FINDINGS`, which are otherwise set aside: stuck, unmet")
	cobra.CheckErr(cmd.MarkFlagDirname("save-in"))
	dimensions := []string{string(fuzz.Specs), string(fuzz.Clusters), string(fuzz.Histories), string(fuzz.Schedules)}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("only", cobra.FixedCompletions(dimensions, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *fuzzFlags) options(cmd *cobra.Command, index string) ([]fuzz.Option, error) {
	number, count, err := f.chosenShard(index)
	options := []fuzz.Option{
		fuzz.Shard(number, count), fuzz.Workers(f.workers), fuzz.SaveIn(f.saveIn), fuzz.Pin(f.pins...), fuzz.FailOn(convertStrings[reports.FindingType](f.failOn)...),
	}
	if cmd.Flags().Changed("cases") {
		options = append(options, fuzz.Cases(f.cases))
	}
	if cmd.Flags().Changed("time") {
		options = append(options, fuzz.Time(f.time))
	}
	if len(f.only) > 0 {
		options = append(options, fuzz.Only(convertStrings[fuzz.Dimension](f.only)...))
	}
	if !f.keepGoing {
		options = append(options, fuzz.FailFast())
	}
	return options, err
}

func convertStrings[T ~string](words []string) []T {
	converted := make([]T, len(words))
	for i, word := range words {
		converted[i] = T(word)
	}
	return converted
}

// chosenShard returns which shard of the fuzz cases to run, counting from 1, and how many shards there are. The argument is the value of
// JOB_COMPLETION_INDEX, which picks the shard if --shard is not given.
func (f *fuzzFlags) chosenShard(index string) (number, count int, err error) {
	switch {
	case f.shard != "":
		left, right, _ := strings.Cut(f.shard, "/")
		number, _ = strconv.Atoi(left)
		if count = f.shards; right != "" {
			count, _ = strconv.Atoi(right)
		}
		if number < 1 || number > count {
			err = fmt.Errorf("--shard is %q, and must be NUMBER/COUNT with a number from 1 to the count, such as 3/8", f.shard)
		}
		return number, count, err
	case index == "" && f.shards != 0:
		return 0, 0, fmt.Errorf("--shards needs %s, which an Indexed Job sets; elsewhere, use --shard NUMBER/COUNT", jobIndexVariable)
	case index == "":
		return 1, 1, nil
	case f.shards < 1:
		return 0, 0, fmt.Errorf("%s is set, but not how many shards there are; give --shards the Job's completions", jobIndexVariable)
	}
	if number, err = strconv.Atoi(index); err != nil || number < 0 || number >= f.shards {
		return 0, 0, fmt.Errorf("%s is %q, and with --shards %d must be from 0 to %d", jobIndexVariable, index, f.shards, f.shards-1)
	}
	return number + 1, f.shards, nil
}

// runFuzzer fuzzes the scenario. After Ctrl-C it still returns the findings so far.
func (s *session) runFuzzer(ctx context.Context, options []fuzz.Option) (resultOrSuite, reports.Verdict, error) {
	scenario, err := s.buildScenario(s.logWriters(""))
	if err != nil {
		return nil, "", err
	}
	s.progress.show("judging the scenario as it is")
	result, err := fuzz.Run(ctx, scenario, append(options,
		fuzz.OnProgress(func(p fuzz.Progress) {
			_, counts, _ := strings.Cut(p.String(), ": ") // drop the elapsed time, which the progress line already shows
			s.progress.show(counts)
		}),
		fuzz.Rerun(func(saved string) string {
			if saved == "" {
				return s.rerunCommand(nil, nil)
			}
			return s.rerunCommand([]string{"cases", "time", "shard", "shards", "keep-going"}, []string{"--cases", "0"})
		}))...)
	if result == nil {
		return nil, "", err
	}
	s.prepareForReport(result)
	return result, result.Verdict, nil
}
