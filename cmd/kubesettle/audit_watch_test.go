package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func executeWithStdin(t *testing.T, stdin string, args ...string) invocation {
	var stdout, stderr strings.Builder
	status := execute(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return invocation{t: t, status: status, stdout: stdout.String(), stderr: stderr.String()}
}

// recreateLog returns an audit log in which a Pod is deleted and recreated once a minute, from 10:<from> until 10:<to>.
func recreateLog(from, to int) (log string) {
	for i := 2 * from; i < 2*to; i++ {
		log += fmt.Sprintf(`{"stage":"ResponseComplete","verb":%q,"user":{"username":"operator"},"objectRef":{"resource":"pods","namespace":"shop","name":"web-0"},`+
			`"responseStatus":{"code":200},"requestReceivedTimestamp":"2026-03-01T10:%02d:00.%dZ"}`+"\n", []string{"delete", "create"}[i%2], i/2, i%2)
	}
	return log
}

func chdirToNewFolder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for path, text := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
}

func TestAuditJudgesItsInputsAsOneWindow(t *testing.T) {
	chdirToNewFolder(t, map[string]string{"logs/b/old": recreateLog(0, 3), "logs/a.log": recreateLog(3, 5), "logs/aws-logs-write-test": "Permission Check Successful"})
	executeWithStdin(t, "", "audit", "logs/a.log").wantExit(exitConverged, "no loop in this window of 1m")
	executeWithStdin(t, recreateLog(5, 8), "audit", "-", "logs").wantExit(exitDiverged, "recreate loop on Pod shop/web-0 (7 times in 6m", "files skipped: 1")
	executeWithStdin(t, "", "audit").wantExit(exitInconclusive, "the log is empty")
}

func TestAuditTakesAllowancesAndBaselinesAsRunDoes(t *testing.T) {
	chdirToNewFolder(t, map[string]string{"monday.log": recreateLog(0, 8), "tuesday.log": recreateLog(20, 40)})
	_, allowance, _ := strings.Cut(executeWithStdin(t, "", "audit", "monday.log", "--json", "monday.json").wantExit(exitDiverged).stdout, "Allow ")
	allowance, _, _ = strings.Cut(strings.TrimSpace(allowance), "\n")
	executeWithStdin(t, "", "audit", "tuesday.log", "--json", "tuesday.json", "--html", "t.html", "--sarif", "t.sarif", "--junit", "t.xml", "--markdown", "t.md").wantExit(exitDiverged)
	executeWithStdin(t, "", "report", "monday.json", "--write-baseline", "baseline.json").wantExit(exitConverged)
	executeWithStdin(t, "", "report", "tuesday.json", "--baseline", "baseline.json").wantExit(exitConverged)
	if err := os.WriteFile("known.yaml", []byte("version: 1\n"+allowance), 0o600); err != nil {
		t.Fatal(err)
	}
	executeWithStdin(t, "", "audit", "tuesday.log", "--scenario", "known.yaml").wantExit(exitConverged, "allowed (recreate Pod shop/web-0)")
}

func TestMistakesWithRealClustersExitWith2(t *testing.T) {
	chdirToNewFolder(t, map[string]string{"audit.log": recreateLog(0, 1), "app/app.log": "started\n", "empty": ""})
	for line, want := range map[string]string{
		"audit absent.log":                       "absent.log: no such file",
		"audit app":                              "app.log: no audit event in it",
		"audit audit.log --json audit.log":       "would overwrite the input",
		"audit app --html app/app.log":           "would overwrite the input",
		"watch --kubeconfig absent":              "absent",
		"watch --kubeconfig empty --context eu":  `"eu" does not exist`,
		"watch --kubeconfig empty --json empty":  "would overwrite the input",
		"watch --kubeconfig empty --for 0s":      "more than zero",
		"watch --kubeconfig empty -n Production": "cannot be a namespace",
	} {
		t.Run(line, func(t *testing.T) { executeWithStdin(t, "", strings.Fields(line)...).wantExit(exitBadInput, want) })
	}
}

func TestAsKubectlsPluginTheCommandIsWatch(t *testing.T) {
	for line, want := range map[string]string{
		"/bin/kubectl-settle":             "watch",
		"kubectl-settle.exe pods -n shop": "watch pods -n shop",
		"kubectl-settle watch -A":         "watch -A",
		"kubectl-settle audit audit.log":  "audit audit.log",
		"kubesettle pods":                 "pods",
	} {
		if got := pluginArgs(strings.Fields(line)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s gives %q", line, got)
		}
	}
}
