package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
	"github.com/kubesettle/kubesettle/reports"
)

// sessionFlags are the flags that the run and fuzz subcommands share.
type sessionFlags struct {
	scenario scenarioFlags
	output   outputFlags
}

func (f *sessionFlags) register(cmd *cobra.Command) {
	f.scenario.register(cmd)
	f.output.register(cmd)
}

// session is the state of one run, fuzz or learn command: its scenario, the operator's log, the progress line and the credentials to
// hide.
type session struct {
	*scenarioConfig
	cmd *cobra.Command
	// scenarioPath is the value of --scenario, or "".
	scenarioPath string
	secrets      *redact.Secrets
	log          *operatorLog
	progress     *progressLine
	// onWrites, if set, is called after a run with all its API writes. The learn subcommand sends them to a real cluster as dry runs.
	onWrites func([]*trace.Write)
}

// runAndReport loads the scenario, calls work to run or fuzz it, and writes the reports. The error that it returns sets the exit
// status.
func (f *sessionFlags) runAndReport(cmd *cobra.Command, argv []string, work func(context.Context, *session) (resultOrSuite, reports.Verdict, error)) error {
	outputs := f.output.files()
	if f.scenario.log != standardOutput { // "--log -" means standard error, and names no file
		outputs = append(outputs, outputFile{"log", f.scenario.log})
	}
	if err := checkOutputFiles(outputs, slices.Concat(f.scenario.cluster.files, argv, []string{f.scenario.file})); err != nil {
		return usageError(cmd, err)
	}
	config, err := f.scenario.loadOrDiscover(cmd, argv)
	if err != nil {
		return err
	}
	for _, process := range config.Processes {
		if err := checkOutputFiles(outputs, process.Command); err != nil {
			return usageError(cmd, err)
		}
	}
	s, err := newSession(cmd, config, &f.scenario)
	if err != nil {
		return err
	}
	result, verdict, err := work(cmd.Context(), s)
	if err := s.close(err); err != nil {
		return err
	}
	if err := f.output.write(cmd, result); err != nil {
		return err
	}
	return exitErrorFor(verdict)
}

func newSession(cmd *cobra.Command, config *scenarioConfig, flags *scenarioFlags) (*session, error) {
	// KUBESETTLE_SEED and KUBESETTLE_BACKEND are meant for go test, and would override the flags.
	if err := gotest.UnsetOverrides(); err != nil {
		return nil, err
	}
	s := &session{scenarioConfig: config, cmd: cmd, scenarioPath: flags.file, secrets: secretsOf(config), progress: newProgressLine(cmd.ErrOrStderr(), flags.log != standardOutput)}
	s.log = &operatorLog{path: flags.log, console: s.progress}
	return s, nil
}

// close stops the progress line, closes the operator's log and tells the user where the log is. It returns err, the run's error, rewritten
// for the terminal: credentials are hidden, and Go field names become the matching command-line flags.
func (s *session) close(err error) error {
	s.progress.stop()
	logNote := s.log.close()
	if err != nil {
		return errors.New(inCommandLineTerms(s.secrets.Scrub(err.Error())) + logNote)
	}
	if logNote != "" {
		fmt.Fprintln(s.cmd.ErrOrStderr(), logNote[1:])
	}
	return nil
}

// logWriters returns a function that makes a log writer for each of the operator's processes. If several processes or runs share the log,
// each line is prefixed: process "manager" with label " on istio" gives "[manager on istio] ".
func (s *session) logWriters(label string) func(process string) io.Writer {
	return func(process string) io.Writer {
		if label == "" && len(s.Processes) == 1 {
			return s.log.withPrefix("")
		}
		return s.log.withPrefix("[" + process + label + "] ")
	}
}

const missingPodEnvironmentNote = "the operator has no image here, and nothing runs in the Pods; if it fails for lack of one of their files, " +
	"answers or status fields, give it that with --mount, a stub or a patch step"

// isUnexplainedReconcileError reports whether a finding is a recurring reconcile error that no rejected API request explains.
func isUnexplainedReconcileError(f reports.Finding) bool {
	return f.Type == reports.Stuck && len(f.Cycle) == 0 && f.Remedy == ""
}

// prepareForReport edits a result before it is written. It replaces Go field names with flags, adds the session's notes, hides
// credentials, and gives each finding a file and line.
func (s *session) prepareForReport(result *reports.Result) {
	result.Reason = inCommandLineTerms(result.Reason)
	if slices.ContainsFunc(result.Findings, isUnexplainedReconcileError) {
		result.Notes = slices.Concat([]string{missingPodEnvironmentNote}, result.Notes)
	}
	result.Notes = slices.Concat(result.Notes, s.notes)
	for i, note := range result.Notes {
		result.Notes[i] = inCommandLineTerms(note)
	}
	for _, findings := range [][]reports.Finding{result.Findings, result.Warnings} {
		for i, f := range findings {
			findings[i].Detail, findings[i].Allowance = inCommandLineTerms(f.Detail), allowanceInYAML(f.Allowance)
		}
	}
	s.secrets.ScrubResult(result)
	gotest.Locate(result, s.sourceLocations)
}

func secretsOf(config *scenarioConfig) *redact.Secrets {
	secrets := new(redact.Secrets)
	var objects []client.Object
	for _, document := range config.Documents {
		objects = append(objects, document.Object)
	}
	secrets.Learn(objects...)
	for _, process := range config.Processes {
		secrets.LearnArgs(process.Command[1:]...)
		for name, value := range process.Env {
			secrets.LearnEnv(name + "=" + value)
		}
	}
	return secrets
}

// sourceLocations lists the files that a report could point to for a finding on the object. The best comes first: the object's own
// manifest, then the scenario file, any custom resource, any other manifest, and the operator's binary.
func (s *session) sourceLocations(object reports.Object) []reports.Site {
	var own, custom, others []reports.Site
	for _, document := range s.Documents {
		at := strings.LastIndex(document.Source, ":")
		site := reports.Site{File: document.Source[:max(at, 0)]}
		site.Line, _ = strconv.Atoi(document.Source[at+1:])
		switch group := document.Object.GroupVersionKind().Group; {
		case document.Object.GetKind() == object.Kind && document.Object.GetName() == object.Name:
			own = append(own, site)
		case strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io"):
			custom = append(custom, site)
		default:
			others = append(others, site)
		}
	}
	return slices.Concat(own, []reports.Site{{File: s.scenarioPath}}, custom, others, []reports.Site{{File: s.Processes[0].Command[0]}})
}
