package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/harness/platform"
)

func learnFrom(t *testing.T, stdin string, args ...string) invocation {
	t.Helper()
	var stdout, stderr bytes.Buffer
	status := execute(t.Context(), append([]string{"learn"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	return invocation{t: t, status: status, stdout: stdout.String(), stderr: stderr.String()}
}

const (
	createEvent = `{"kind":"Event","auditID":"1","stage":"ResponseComplete","verb":"create","requestReceivedTimestamp":"2026-01-01T00:00:00Z",` +
		`"objectRef":{"apiVersion":"v1","resource":"configmaps","namespace":"shop","name":"app"},"responseStatus":{"code":201}`
	eventWithoutBodies = createEvent + "}"
	eventWithBodies    = createEvent + `,"requestObject":{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"app"}},` +
		`"responseObject":{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"app","labels":{"site":"eu"}}}}`
)

func TestLearnReplacesOnlyItsOwnFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "acme.yaml")
	for range 2 {
		learnFrom(t, eventWithBodies, "-", "-o", file).wantExit(exitConverged, "changes ConfigMap in shop, on create: metadata.labels.site")
	}
	if _, err := platform.Parse(file + "=any-namespace"); err != nil {
		t.Error(err)
	}
	learnFrom(t, eventWithoutBodies, "-", "-o", file).wantExit(exitInconclusive, "level Request or RequestResponse")
	if text, _ := os.ReadFile(file); string(text) != learnFrom(t, eventWithBodies, "-").stdout {
		t.Errorf("the file is not what standard output gets:\n%s", text)
	}
	learnFrom(t, eventWithBodies, "-", "-o", writeScenarioFile(t, "version: 1")).wantExit(exitBadInput, "which kubesettle learn did not write")
}

func TestLearnReadsAFolderAsAuditDoes(t *testing.T) {
	chdirToNewFolder(t, map[string]string{"logs/a/audit.log": eventWithBodies, "logs/aws-logs-write-test": "Permission Check Successful"})
	learnFrom(t, "", "logs").wantExit(exitConverged, "changes ConfigMap in shop", "files skipped: 1")
}

func TestLearnSaysWhatIsWrong(t *testing.T) {
	kubeconfig := writeScenarioFile(t, "{apiVersion: v1, kind: Config, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}]}")
	for line, want := range map[string]string{
		"absent.log":                              "absent.log",
		"testdata/bundle.yaml":                    "no audit event in it",
		"a.yaml -- true":                          "put -f before each manifest",
		"-f a.yaml ./operator":                    "put -- before an operator's command",
		"- --context prod":                        "--context is for dry runs",
		"--operator shop -- true":                 "names a writer in an audit log",
		"- -o testdata":                           "is a folder",
		"--kubeconfig " + kubeconfig + " -- true": "no cluster is chosen",
		"--kubeconfig " + kubeconfig + " --context b -- true": `context "b" does not exist`,
	} {
		learnFrom(t, "", strings.Fields(line)...).wantExit(exitBadInput, want)
	}
}
