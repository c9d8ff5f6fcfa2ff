package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubesettle/kubesettle/reports"
)

const standardOutput = "-"

// outcome is a *reports.Result or a *reports.Suite.
type outcome interface {
	Write(io.Writer, reports.Format) error
	WriteFile(string, reports.Format) error
}

var fileFormats = [...]struct {
	format reports.Format
	what   string
}{
	{reports.JSON, "JSON"},
	{reports.JUnit, "JUnit XML"},
	{reports.HTML, "one HTML page"},
	{reports.SARIF, "SARIF"},
	{reports.Markdown, "Markdown"},
}

// outputFlags hold the path, if any, for each of the fileFormats.
type outputFlags [len(fileFormats)]string

func (f *outputFlags) register(cmd *cobra.Command) {
	for i, file := range fileFormats {
		cmd.Flags().StringVar(&f[i], string(file.format), "", "write the result as "+file.what+" to `FILE`, or - for standard output")
	}
}

// validate is for calling before the work, so that none is lost to a slip.
func (f *outputFlags) validate() error {
	for i, path := range f {
		for j, other := range f[:i] {
			if path != "" && path == other {
				return fmt.Errorf("--%s and --%s both write to %s; give each a file of its own", fileFormats[j].format, fileFormats[i].format, path)
			}
		}
	}
	return nil
}

// write saves every file that it can, and prints the text report: to standard
// error if another format has taken standard output.
func (f *outputFlags) write(cmd *cobra.Command, o outcome) error {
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
	return errors.Join(append(failures, o.Write(text, reports.TextFor(text)))...)
}
