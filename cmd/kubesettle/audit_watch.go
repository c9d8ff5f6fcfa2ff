package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubesettle/kubesettle/cmd/kubesettle/internal/scenariofile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/reports"
)

// auditWatchFlags are the flags that the audit and watch subcommands share.
type auditWatchFlags struct {
	scenario string
	strict   bool
	output   outputFlags
}

func (f *auditWatchFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.scenario, "scenario", "", "take allow, strict and name from the scenario `FILE`")
	cmd.Flags().BoolVar(&f.strict, "strict", false, "also fail calls that are only wasted, such as a write of what is already stored")
	cobra.CheckErr(cmd.MarkFlagFilename("scenario", "yaml", "yml", "json"))
	f.output.register(cmd)
}

// runAndReport calls work to look for loops, and writes the reports. inputs are the files that work reads, which no report may
// overwrite.
func (f *auditWatchFlags) runAndReport(cmd *cobra.Command, inputs []string, work func(window.Config) (*reports.Result, error)) error {
	if err := checkOutputFiles(f.output.files(), append(slices.Clip(inputs), f.scenario)); err != nil {
		return usageError(cmd, err)
	}
	file := &scenariofile.File{Name: cmd.Name()}
	if f.scenario != "" {
		var err error
		if file, err = scenariofile.Load(f.scenario); err != nil {
			return err
		}
	}
	config := window.Config{Strict: f.strict || file.Strict}
	for _, allowance := range file.Allow {
		config.Allow = append(config.Allow, judge.Allowance(allowance))
	}
	result, err := work(config)
	if err != nil {
		return err
	}
	result.Name = file.Name
	for i := range result.Findings {
		result.Findings[i].Allowance = allowanceInYAML(result.Findings[i].Allowance)
	}
	gotest.Locate(result, func(reports.Object) []reports.Site { return []reports.Site{{File: f.scenario}} })
	if err := f.output.write(cmd, result); err != nil {
		return err
	}
	return exitErrorFor(result.Verdict)
}
