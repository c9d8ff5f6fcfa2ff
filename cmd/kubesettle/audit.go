package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kubesettle/kubesettle/internal/files/input"
	"github.com/kubesettle/kubesettle/internal/live/audit"
	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/reports"
)

func newAuditCommand() *cobra.Command {
	var flags auditWatchFlags
	cmd := &cobra.Command{
		Use:   "audit [flags] FILE...",
		Short: "Find loops in a cluster's audit log",
		Long: `Find write loops in Kubernetes audit logs: plain Events, or the exports of EKS, GKE,
AKS and OpenShift, as JSON lines or arrays, gzipped or not, in any order.

A FILE may be a folder, or - for standard input. Every audit level shows the object,
the writers and the rate. Bodies also show the field, and the webhook that changes it.

Exit status: 0 no loop in the window, 1 a loop, 2 bad usage or input, 3 inconclusive.`,
		Example: `  kubesettle audit /var/log/kubernetes/audit*.log*

  # The last hour on GKE
  gcloud logging read 'resource.type="k8s_cluster" protoPayload.serviceName="k8s.io"' \
    --freshness 1h --format json | kubesettle audit -`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
					return usageError(cmd, errors.New("audit needs an audit log: a file, a folder, or - for standard input"))
				}
				paths = []string{standardInput}
			}
			logs, err := findLogs(paths)
			if err != nil {
				return err
			}
			var inputs []string
			for _, log := range logs {
				if !log.inFolder || !isReport(log.path) {
					inputs = append(inputs, log.path)
				}
			}
			return flags.runAndReport(cmd, inputs, func(config window.Config) (*reports.Result, error) { return judgeLogs(cmd, logs, config) })
		},
	}
	flags.register(cmd)
	return cmd
}

// logFile is a file to read as an audit log. inFolder is set if the file was found by searching a folder that the user named. Such a file
// may turn out not to be an audit log.
type logFile struct {
	path     string
	inFolder bool
}

func findLogs(paths []string) (logs []logFile, err error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case path == standardInput || err == nil && !info.IsDir():
			logs = append(logs, logFile{path: path})
			continue
		case err != nil:
			return nil, input.Error(path, err)
		}
		// Take every file that is not hidden, since exported and rotated audit logs follow no naming rule.
		before := len(logs)
		if err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
			file := filepath.Join(path, name)
			if info, _ := os.Stat(file); err == nil && info != nil && info.Mode().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
				logs = append(logs, logFile{file, true})
			}
			return err
		}); err != nil {
			return nil, input.Error(path, err)
		}
		if len(logs) == before {
			return nil, fmt.Errorf("%s: the folder has no file", path)
		}
	}
	return logs, nil
}

func judgeLogs(cmd *cobra.Command, logs []logFile, config window.Config) (*reports.Result, error) {
	progress := newProgressLine(cmd.ErrOrStderr(), true)
	defer progress.stop()
	show := func(activity string) {
		if progress.width > 0 { // only in a terminal; elsewhere each of a thousand files would print its own line
			progress.show(activity)
		}
	}
	events := audit.New()
	defer events.Close()
	skipped, err := readLogs(cmd, logs, func(name string, log io.Reader) error {
		show("reading " + name)
		return events.Read(cmd.Context(), name, log)
	})
	if err != nil {
		return nil, err
	}
	show("judging")
	result, err := events.Judge(cmd.Context(), config)
	if err == nil && len(skipped) > 0 {
		result.Notes = append(result.Notes, describeSkippedFiles(skipped))
	}
	return result, err
}

// readLogs calls read for each log. A file that was found in a folder and holds no audit event is skipped. It is an error if that leaves no
// file at all.
func readLogs(cmd *cobra.Command, logs []logFile, read func(name string, log io.Reader) error) (skipped []string, err error) {
	for _, log := range logs {
		err := readLog(cmd, log.path, read)
		if log.inFolder && errors.Is(err, auditlog.ErrNoEvent) && len(skipped) < len(logs)-1 {
			skipped = append(skipped, log.path)
		} else if err != nil {
			return nil, err
		}
	}
	return skipped, nil
}

func describeSkippedFiles(skipped []string) string {
	return fmt.Sprintf("files skipped: %d, which hold no audit event, such as %s", len(skipped), skipped[0])
}

func readLog(cmd *cobra.Command, path string, read func(name string, log io.Reader) error) error {
	ctx := cmd.Context()
	if path == standardInput {
		// A read of standard input cannot be interrupted, so copy it into a pipe, which can be closed on Ctrl-C.
		piped, pipe := io.Pipe()
		defer piped.Close()
		defer context.AfterFunc(ctx, func() { pipe.CloseWithError(ctx.Err()) })()
		go func() {
			_, err := io.Copy(pipe, cmd.InOrStdin())
			pipe.CloseWithError(err)
		}()
		return read("standard input", piped)
	}
	file, err := os.Open(path)
	if err != nil {
		return input.Error(path, err)
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // closing the file interrupts a blocked read
	return read(path, file)
}
