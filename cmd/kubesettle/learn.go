package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubesettle/kubesettle/internal/files/atomicfile"
	"github.com/kubesettle/kubesettle/internal/files/input"
	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/live/learn"
	"github.com/kubesettle/kubesettle/internal/trace"
)

type learnFlags struct {
	scenario                 scenarioFlags
	kubeconfig               kubeconfigFlags
	output, sendTo, operator string
}

func newLearnCommand() *cobra.Command {
	var flags learnFlags
	cmd := &cobra.Command{
		Use:   "learn [flags] (AUDIT-LOG... | -- OPERATOR [ARG...])",
		Short: "Write a platform file from what a real cluster does",
		Long: `Learn what a real cluster's webhooks do to objects, so that --platform FILE does the same offline.

Given audit logs, or - for standard input, it reads them and contacts no cluster.
Given an operator, as for run, it runs that on the simulator, and sends the objects
that it wrote to your kubeconfig's cluster as server-side dry runs, which store nothing.

Exit status: 0 the file is written, 2 bad usage or input, 3 nothing could be learned.`,
		Example: `  # By dry runs
  kubesettle learn --context staging -o acme.yaml -f dist/install.yaml -f config/samples -- ./bin/manager

  # From an audit log, with what other controllers do to the operator's objects
  kubesettle learn audit.log.gz -n shop --operator shop-operator -o acme.yaml

  # Then, offline
  kubesettle run --platform acme.yaml -f dist/install.yaml -f config/samples -- ./bin/manager`,
		RunE: func(cmd *cobra.Command, args []string) error {
			logs, argv := args, []string(nil)
			if at := cmd.ArgsLenAtDash(); at >= 0 {
				logs, argv = args[:at], args[at:]
			}
			if err := flags.validate(cmd, logs, argv); err != nil {
				return usageError(cmd, err)
			}
			var platform *learn.Platform
			var err error
			if len(logs) > 0 {
				platform, err = flags.fromLogs(cmd, logs)
			} else {
				platform, err = flags.byDryRuns(cmd, argv)
			}
			if err != nil {
				return err
			}
			return flags.write(cmd, platform)
		},
	}
	flags.scenario.register(cmd)
	flags.kubeconfig.register(cmd)
	cmd.Flag("namespace").Usage = "the `NAMESPACE` of objects that name none; with audit logs, the only one to learn from"
	cmd.Flags().StringVarP(&flags.output, "output", "o", standardOutput, "write the platform file to `FILE`, or - for standard output")
	cmd.Flags().StringVar(&flags.sendTo, "send-to", "", "send the dry runs to the cluster's `NAMESPACE` (default: each object's own, or else the context's)")
	cmd.Flags().StringVar(&flags.operator, "operator", "", "with audit logs, also learn what controllers do to the objects of this ServiceAccount, user or program, by `NAME`")
	return cmd
}

func (f *learnFlags) validate(cmd *cobra.Command, logs, argv []string) (err error) {
	if len(logs) > 0 && len(argv) > 0 {
		return fmt.Errorf("%q is taken for an audit log, and an operator is given too; put -f before each manifest, or leave the operator out", logs[0])
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if len(logs) > 0 && !slices.Contains([]string{"output", "namespace", "operator"}, flag.Name) {
			err = fmt.Errorf("--%s is for dry runs, and %q is taken for an audit log; put -- before an operator's command", flag.Name, logs[0])
		}
	})
	switch {
	case err != nil:
		return err
	case len(logs) == 0 && f.operator != "":
		return errors.New("--operator names a writer in an audit log, and none is given; for dry runs, put the operator's command after --")
	case f.output == "":
		return errors.New("--output needs a file, or - for standard output")
	case sameFile(f.output, f.scenario.log):
		return fmt.Errorf("--output and --log both write to %s; give each a file of its own", f.output)
	}
	if len(logs) == 0 && f.scenario.log != standardOutput {
		inputs := slices.Concat(f.scenario.cluster.files, argv, []string{f.scenario.file, f.kubeconfig.path})
		if err := checkOutputFiles([]outputFile{{"log", f.scenario.log}}, inputs); err != nil {
			return err
		}
	}
	return checkPlatformFileOverwrite(f.output)
}

// checkPlatformFileOverwrite returns an error if --output names an existing file, unless the file is empty or `kubesettle learn` wrote
// it.
func checkPlatformFileOverwrite(path string) error {
	info, err := os.Stat(path)
	switch {
	case path == standardOutput, err != nil:
		return nil
	case info.IsDir():
		return fmt.Errorf("--output needs a file, and %s is a folder", path)
	case !info.Mode().IsRegular() || info.Size() == 0:
		return nil
	}
	const maxSize = 32 << 20
	if text, _ := input.ReadFile(path, maxSize); !bytes.HasPrefix(text, []byte(learn.Heading)) {
		return fmt.Errorf("--output would overwrite %s, which kubesettle learn did not write", path)
	}
	return nil
}

func (f *learnFlags) fromLogs(cmd *cobra.Command, paths []string) (*learn.Platform, error) {
	log := learn.NewLog(learn.LogOptions{Namespace: f.scenario.cluster.namespace, Operator: f.operator})
	add := func(r *auditlog.Record) error {
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		return log.Add(r)
	}
	logs, err := findLogs(paths)
	if err != nil {
		return nil, err
	}
	var total auditlog.Summary
	skipped, err := readLogs(cmd, logs, func(name string, text io.Reader) error {
		summary, err := auditlog.Read(name, text, add)
		if err == nil {
			total.Add(summary)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "audit events read: %d; lines skipped: %d\n", total.Events, total.Skipped)
	if len(skipped) > 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), describeSkippedFiles(skipped))
	}
	var names []string
	for _, path := range paths {
		if path == standardInput {
			path = "standard input"
		}
		names = append(names, filepath.Base(path))
	}
	return log.Platform("the audit log " + strings.Join(names, ", "))
}

func (f *learnFlags) byDryRuns(cmd *cobra.Command, argv []string) (*learn.Platform, error) {
	config, err := f.scenario.loadOrDiscover(cmd, argv)
	if err != nil {
		return nil, err
	} else if config.matrix && len(f.scenario.cluster.platforms) > 0 {
		return nil, usageError(cmd, errors.New("learn makes one run, so --platform cannot be all"))
	}
	// The scenario file may list the platform file that this command is about to replace. Run without that platform.
	config.Platforms = slices.DeleteFunc(config.Platforms, func(selection string) bool {
		path, _, _ := strings.Cut(selection, "=")
		return sameFile(path, f.output)
	})
	context, err := f.kubeconfig.load()
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "dry runs will go to %s; nothing is stored there\n", context)
	cluster, err := learn.Connect(cmd.Context(), context.config)
	if err != nil {
		return nil, err
	}

	s, err := newSession(cmd, config, &f.scenario)
	if err != nil {
		return nil, err
	}
	var writes []*trace.Write
	s.onWrites = func(all []*trace.Write) { writes = all }
	result, err := s.run(cmd.Context(), nil)
	var platform *learn.Platform
	if err == nil {
		fmt.Fprintln(s.progress, strings.TrimSpace(fmt.Sprintf("the simulated run is over: %s\n%s", result.Verdict, result.Reason)))
		platform, err = cluster.Learn(cmd.Context(), writes, learn.DryRunOptions{
			Source: "dry runs in the context " + context.name, Namespace: f.sendTo, Fallback: context.namespace, Secrets: s.secrets, Progress: s.progress.show,
		})
	}
	return platform, s.close(err)
}

// write saves the platform file, and prints what was learned. A file with no rules would claim that the cluster changes nothing. So such a
// file is saved only if kubesettle could see what the cluster did to the writes.
func (f *learnFlags) write(cmd *cobra.Command, platform *learn.Platform) error {
	say := func(heading string, lines []string) {
		fmt.Fprintln(cmd.ErrOrStderr(), "\n"+strings.Join(append([]string{heading}, lines...), "\n  "))
	}
	if len(platform.Learned) == 0 && (platform.Blind || platform.Observed == 0) {
		say("Nothing could be learned, and no file is written:", platform.Gaps)
		return exitStatus(exitInconclusive)
	}
	if len(platform.Learned) == 0 {
		platform.Learned = []string{"the cluster changed none of them beyond stock Kubernetes"}
	}
	var err error
	if f.output == standardOutput {
		_, err = cmd.OutOrStdout().Write(platform.File)
	} else {
		err = atomicfile.Write(f.output, platform.File, 0o666)
	}
	if err != nil {
		return err
	}
	say(fmt.Sprintf("Learned (writes compared: %d):", platform.Observed), platform.Learned)
	say("Not learned, or assumed:", platform.Gaps)
	if f.output != standardOutput {
		say(fmt.Sprintf("Use it with --platform %s. In other namespaces, add =%s.", f.output, learn.AnyNamespace), nil)
	}
	return nil
}
