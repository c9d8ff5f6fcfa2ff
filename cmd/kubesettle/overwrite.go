package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/files/input"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/reports"
)

// outputFile is a file that the command will write, and the flag that names it, as in --junit report.xml.
type outputFile struct{ flag, path string }

// checkOutputFiles returns an error if an output would overwrite an input file or another output. Call it before anything is written.
func checkOutputFiles(outputs []outputFile, inputs []string) error {
	for i, output := range outputs {
		for _, other := range outputs[:i] {
			if sameFile(output.path, other.path) || output.path == standardOutput && other.path == standardOutput {
				return fmt.Errorf("--%s and --%s both write to %s; give each a file of its own", other.flag, output.flag, output.path)
			}
		}
		if info, err := os.Stat(output.path); err == nil && info.IsDir() {
			return fmt.Errorf("--%s needs a file, and %s is a folder", output.flag, output.path)
		}
		if slices.ContainsFunc(inputs, func(path string) bool { return sameFile(output.path, path) }) {
			return fmt.Errorf("--%s would overwrite the input %s", output.flag, output.path)
		}
		if content := kindOfInputIn(output.path); content != "" && (content != "baseline" || output.flag != "write-baseline") {
			return fmt.Errorf("--%s would overwrite the %s in %s", output.flag, content, output.path)
		}
	}
	return nil
}

// sameFile reports whether two paths name the same file, following symbolic links. The file need not exist yet. It is false for a
// device such as /dev/null, which several outputs may share.
func sameFile(a, b string) bool {
	if a == "" || b == "" || a == standardOutput || b == standardOutput {
		return false
	}
	first, err := os.Stat(a)
	if err != nil {
		return input.Resolve(a) == input.Resolve(b)
	}
	second, _ := os.Stat(b)
	return first.Mode().IsRegular() && os.SameFile(first, second)
}

// kindOfInputIn returns "baseline", "manifests" or "YAML" if the file's content looks like an input, and otherwise "". This protects
// inputs that no flag names, such as a manifest in a folder or a kustomization, from being overwritten.
func kindOfInputIn(path string) string {
	extension := strings.ToLower(filepath.Ext(path))
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !slices.Contains([]string{".yaml", ".yml", ".json"}, extension) || isReport(path) {
		return ""
	}
	if _, err := reports.LoadBaseline(path); err == nil {
		return "baseline"
	}
	documents, _ := manifest.DecodeFile(path)
	isObject := func(n *manifest.Node) bool { return n.Field("apiVersion") != nil }
	switch {
	case slices.ContainsFunc(documents, func(n *manifest.Node) bool { return isObject(n) || slices.ContainsFunc(n.Items(), isObject) }):
		return "manifests"
	case len(documents) > 0 && extension != ".json":
		return "YAML"
	}
	return ""
}

var reportStart = regexp.MustCompile(`(?s)^(\s*\{.*"verdict"\s*:\s*"|\{.*sarif.*"name": "kubesettle"|<\?xml.*name="kubesettle"|<!DOCTYPE.*<title>kubesettle:|## kubesettle:)`)

// isReport reports whether the file is a kubesettle report, in any format, judging by its first 4 KiB.
func isReport(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 4<<10))
	return reportStart.Match(start)
}

// invalidateOldReports replaces any old report at an output path, such as that of --json or --junit, with an "inconclusive" placeholder.
// Otherwise, if this run failed or was killed, CI could read an earlier run's passing report. It parses args itself, because cobra stops at
// the first bad flag.
func invalidateOldReports(args []string) (err error) {
	var outputs outputFlags
	var otherArgs []string
	if end := slices.Index(args, "--"); end >= 0 {
		args, otherArgs = args[:end], slices.Clone(args[end+1:])
	}
	if len(args) == 0 || !slices.Contains([]string{"run", "fuzz", "audit", "watch", "report"}, args[0]) || slices.Contains(args, "--help") || slices.Contains(args, "-h") {
		return nil
	}
	for i := 1; i < len(args); i++ {
		name, value, hasValue := strings.Cut(args[i], "=")
		format := slices.IndexFunc(fileFormats[:], func(f fileFormat) bool { return name == "--"+string(f.format) })
		switch {
		case format < 0:
			otherArgs = append(otherArgs, args[i], value)
		case hasValue:
			outputs[format] = value
		case i+1 < len(args):
			i++
			outputs[format] = args[i]
		}
	}
	placeholder := &reports.Result{Verdict: reports.Inconclusive, Reason: "kubesettle " + args[0] + " ended before it wrote this report\nits own output says why"}
	for i, path := range outputs {
		// A report can also be an input: `kubesettle report out --json out/all.json` reads out/all.json.
		isInput := func(other string) bool {
			inside, _ := filepath.Rel(input.Resolve(other), input.Resolve(path))
			return sameFile(path, other) || args[0] == "report" && other != "" && fileFormats[i].format == reports.JSON && filepath.IsLocal(inside)
		}
		if path != standardOutput && isReport(path) && !slices.ContainsFunc(otherArgs, isInput) {
			err = errors.Join(err, placeholder.WriteFile(path, fileFormats[i].format))
		}
	}
	return err
}
