package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubesettle/kubesettle/reports"
)

type reportFlags struct {
	output                  outputFlags
	baseline, writeBaseline string
}

func newReportCommand() *cobra.Command {
	var flags reportFlags
	cmd := &cobra.Command{
		Use:   "report [flags] PATH...",
		Short: "Merge saved results, and render them",
		Long: `Merge saved results into one report, and exit with the worst of their verdicts.

A PATH is a JSON result or suite, or a folder with such files in or below it. They
come from --json, or from go test with KUBESETTLE_REPORTS=FOLDER.`,
		Example: `  KUBESETTLE_REPORTS=out go test -count=1 ./...
  kubesettle report out --html report.html --junit report.xml

  # Accept today's loops, and from then on fail only on new ones
  kubesettle report out --write-baseline baseline.json
  kubesettle report shard-1 shard-2 --baseline baseline.json`,
		Args: func(cmd *cobra.Command, paths []string) error {
			if err := flags.validate(paths); err != nil {
				return usageError(cmd, err)
			}
			return nil
		},
		RunE: flags.report,
	}
	flags.output.register(cmd)
	cmd.Flags().StringVar(&flags.baseline, "baseline", "", "fail only on findings that are not in `FILE`")
	cmd.Flags().StringVar(&flags.writeBaseline, "write-baseline", "", "accept every finding, and list them in `FILE`")
	return cmd
}

func (f *reportFlags) validate(paths []string) error {
	switch {
	case len(paths) == 0:
		return errors.New("report needs at least one file or folder of results")
	case f.baseline != "" && f.writeBaseline != "":
		return errors.New("--baseline reads the file that --write-baseline writes; give one or the other")
	case f.writeBaseline == standardOutput:
		return errors.New("--write-baseline needs a file")
	}
	for _, path := range paths {
		if sameFile(path, f.writeBaseline) {
			return fmt.Errorf("--write-baseline would overwrite the results in %s", path)
		}
	}
	for i, file := range fileFormats {
		if sameFile(f.output[i], f.baseline) || sameFile(f.output[i], f.writeBaseline) {
			return fmt.Errorf("--%s would overwrite the baseline %s", file.format, f.output[i])
		}
		// The JSON output holds all the results of the input files, so overwriting an input file with it loses nothing. The exception is
		// --baseline, which leaves the known findings out of the output.
		lossless := file.format == reports.JSON && f.baseline == ""
		for _, path := range paths {
			if !lossless && sameFile(f.output[i], path) {
				return fmt.Errorf("--%s would overwrite the results in %s", file.format, path)
			}
		}
	}
	return checkOutputFiles(append(f.output.files(), outputFile{"write-baseline", f.writeBaseline}), nil)
}

func (f *reportFlags) report(cmd *cobra.Command, paths []string) error {
	suite, err := reports.Load(paths...)
	if err != nil {
		return err
	}
	var remarks string
	var writeErr error
	switch {
	case f.baseline != "":
		baseline, err := reports.LoadBaseline(f.baseline)
		if err != nil {
			return fmt.Errorf("--baseline: %w", err)
		}
		suite, remarks = baseline.Filter(suite), describeStaleFindings(f.baseline, baseline.Stale(suite))
	case f.writeBaseline != "":
		baseline := suite.Baseline()
		if writeErr = baseline.WriteFile(f.writeBaseline); writeErr == nil {
			suite, remarks = baseline.Filter(suite), fmt.Sprintf("\nWrote %s. Findings in it: %d\n", f.writeBaseline, len(baseline.Findings))
		}
	}
	writeErr = errors.Join(writeErr, f.output.write(cmd, suite))
	fmt.Fprint(cmd.ErrOrStderr(), remarks)
	if writeErr != nil {
		return writeErr
	}
	return exitErrorFor(suite.Verdict())
}

func describeStaleFindings(path string, stale []reports.KnownFinding) string {
	if len(stale) == 0 {
		return ""
	}
	text := fmt.Sprintf("\nNo result has these findings. If their scenarios ran, remove them from %s:\n", path)
	for _, entry := range stale {
		text += "  " + entry.String() + "\n"
	}
	return text
}
