package main

import (
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubesettle/kubesettle/reports"
)

const standardOutput = "-"

// resultOrSuite is a *reports.Result or a *reports.Suite.
type resultOrSuite interface {
	Write(io.Writer, reports.Format) error
	WriteFile(string, reports.Format) error
}

type fileFormat struct {
	format      reports.Format
	description string
}

var fileFormats = [...]fileFormat{
	{reports.JSON, "JSON"},
	{reports.JUnit, "JUnit XML"},
	{reports.HTML, "one HTML page"},
	{reports.SARIF, "SARIF"},
	{reports.Markdown, "Markdown"},
}

// outputFlags are --json, --junit and the like. Element i is the path to write fileFormats[i] to, or "".
type outputFlags [len(fileFormats)]string

func (f *outputFlags) register(cmd *cobra.Command) {
	for i, file := range fileFormats {
		cmd.Flags().StringVar(&f[i], string(file.format), "", "write the result as "+file.description+" to `FILE`, or - for standard output")
	}
}

func (f *outputFlags) files() (files []outputFile) {
	for i, path := range f {
		if path != "" {
			files = append(files, outputFile{string(fileFormats[i].format), path})
		}
	}
	return files
}

// write writes each requested report, even if an earlier one fails, and prints the text report. The text goes to standard error if a
// flag such as "--json -" has taken standard output.
func (f *outputFlags) write(cmd *cobra.Command, o resultOrSuite) error {
	var failures []error
	text := cmd.OutOrStdout()
	for i, path := range f {
		switch path {
		case "":
		case standardOutput:
			text = cmd.ErrOrStderr()
			failures = append(failures, o.Write(cmd.OutOrStdout(), fileFormats[i].format))
		default:
			failures = append(failures, o.WriteFile(path, fileFormats[i].format))
		}
	}
	failures = append(failures, o.Write(text, reports.TextFor(text)))
	// A closed pipe, as after "| head", is no error and does not change the exit status.
	return errors.Join(slices.DeleteFunc(failures, func(err error) bool { return errors.Is(err, syscall.EPIPE) })...)
}
