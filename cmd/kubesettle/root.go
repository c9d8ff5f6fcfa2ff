package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubesettle/kubesettle/internal/files/suggest"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	exitConverged    = 0
	exitDiverged     = 1
	exitBadInput     = 2
	exitInconclusive = 3
	// exitInterrupted is what a shell reports for Ctrl-C.
	exitInterrupted = 130
)

// exitStatus is an error that only sets the process's exit status. A subcommand returns it when it has already printed its result.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// exitErrorFor returns the error that makes the process exit with the verdict's status. It is nil for Converged.
func exitErrorFor(verdict reports.Verdict) error {
	switch verdict {
	case reports.Converged:
		return nil
	case reports.Diverged:
		return exitStatus(exitDiverged)
	}
	return exitStatus(exitInconclusive)
}

// execute runs a command line, and returns its exit status.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // never nil, or cobra would read os.Args instead
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := invalidateOldReports(args); err != nil {
		fmt.Fprintln(stderr, "warning: an earlier report stays:", err)
	}
	err := root.ExecuteContext(ctx)
	status, reported := errors.AsType[exitStatus](err)
	switch {
	case err == nil:
		return exitConverged
	case reported:
		return int(status)
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(stderr, "error:", err)
	return exitBadInput
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubesettle",
		Short: "Find Kubernetes controllers whose writes never stop",
		Long: `kubesettle runs an operator against a simulated cluster and answers one question:
once its inputs stop changing, do its writes stop, and stay stopped?

Exit status: 0 converged, 1 diverged, 2 bad usage or input, 3 inconclusive.`,
		Example: `  # Judge an operator on its install bundle and a sample
  kubesettle run -f dist/install.yaml -f config/samples -- ./bin/manager`,
		Version:       currentVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("kubesettle {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(newServeCommand())
	root.AddCommand(newRunCommand())
	root.AddCommand(newFuzzCommand())
	root.AddCommand(newLearnCommand())
	root.AddCommand(newAuditCommand())
	root.AddCommand(newWatchCommand())
	root.AddCommand(newReportCommand())
	root.AddCommand(newPlatformsCommand())
	root.AddCommand(newVersionCommand())
	return root
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		typed := unknown.GetSpecifiedName()
		if shorthands := unknown.GetSpecifiedShortnames(); shorthands != "" {
			typed = shorthands // a long flag typed with one dash, such as -platform
		}
		if meant, ok := suggest.Closest(typed, names); ok {
			err = fmt.Errorf("%w; did you mean --%s?", err, meant)
		}
	}
	return usageError(cmd, err)
}

// usageError takes an error about a flag or an argument, and appends the advice to run --help.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help' for usage", err, cmd.CommandPath())
}
