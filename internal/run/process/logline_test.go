package process

import (
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/internal/trace"
)

func TestAnErrorIsKnownByItsLevel(t *testing.T) {
	// Each log line maps to "controller|subject|message", or to "" if the line is not an error.
	for line, want := range map[string]string{
		`{"level":"error","msg":"Reconciler error","controller":"site","namespace":"shop","name":"a","error":"no disk","stacktrace":"x"}`:         "site|shop/a|no disk",
		"2026-01-01T00:00:00Z\tERROR\tReconciler error\t{\"controller\": \"site\", \"namespace\": \"\", \"name\": \"a\", \"error\": \"no disk\"}": "site|a|no disk",
		"1.7e+09\t\x1b[31merror\x1b[0m\tsetup\tcannot sync\t{\"error\": \"no disk\"}":                                                             "||cannot sync: no disk",
		`E0102 15:04:05.000000       1 sync.go:12] "Unhandled Error" err="no \"disk\"" logger="x"`:                                                `||Unhandled Error: no "disk"`,
		`E0102 15:04:05.000000       1 sync.go:12] cannot sync shop/a`:                                                                            "||cannot sync shop/a",
		`time="2026-01-01T00:00:00Z" level=error msg="could not sync" pkg=controller`:                                                             "||could not sync",
		`{"ts":1,"caller":"sync.go:12","msg":"cannot sync","err":"no disk"}`:                                                                      "||cannot sync: no disk",
		`[2026-01-01 00:00:00,000] kopf.objects         [ERROR   ] [shop/a] Handler failed`:                                                       "||[shop/a] Handler failed",
		`12:00:00.000 [main] ERROR com.example.Sync - no disk`:                                                                                    "||com.example.Sync - no disk",
		`ERROR:root:no disk`: "||root:no disk",
		`{"level":"info","msg":"retrying","error":"no disk"}`:            "",
		`{"ts":1,"msg":"retrying","v":2,"err":"no disk"}`:                "",
		"2026-01-01T00:00:00Z\tINFO\tthe state is ERROR now":             "",
		`I0102 15:04:05.000000       1 sync.go:12] ERROR count is 0`:     "",
		`time=2026-01-01T00:00:00Z level=INFO msg="it said level=error"`: "",
		`synced with no error`: "",
		`sigs.k8s.io/controller-runtime/pkg/internal/controller.(*Controller).reconcileHandler github.com/go-logr/zapr.(*zapLogger).Error(0xc000, 0x1)`: "",
	} {
		got := ""
		if logged, ok := parseLoggedError(line); ok {
			got = logged.Actor.Controller + "|" + logged.Subject + "|" + logged.Failure.Message
		}
		if got != want {
			t.Errorf("%s\ngives %q, want %q", line, got, want)
		}
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	for message, want := range map[string]string{
		"hashing: open /operator/manager_amd64: no such file or directory":         "/operator/manager_amd64",
		"mkdir /data: read-only file system":                                       "/data",
		`rendering: exec: "helm": executable file not found in $PATH`:              "helm",
		"[Errno 2] No such file or directory: 'templates/pod.yaml'":                "templates/pod.yaml",
		"ENOENT: no such file or directory, open '/app/pod.yaml'":                  "/app/pod.yaml",
		"java.io.FileNotFoundException: /app/pod.yaml (No such file or directory)": "/app/pod.yaml",
		"java.nio.file.NoSuchFileException: /app/pod.yaml":                         "/app/pod.yaml",
		"open /app/pod.yaml: too many open files":                                  "",
		`Secret "file" not found`:                                                  "",
	} {
		if logged, _ := parseLoggedError("ERROR " + message); logged.Failure.File != want {
			t.Errorf("%s\ngives %q, want %q", message, logged.Failure.File, want)
		}
	}
}

func TestALongLineKeepsItsErrorWhole(t *testing.T) {
	cause := strings.Repeat("cannot sync: ", 40) + PortInUse
	if got := shortenLine(`{"level":"error","msg":"failed","error":"` + cause + `","stacktrace":"` + strings.Repeat("frame ", 200) + `"}`); got != "error: failed: "+cause {
		t.Error(got)
	}
}

func FuzzErrorIn(f *testing.F) {
	f.Add("x\tERROR\ty\t{\"error\": 1}")
	f.Add(`level=error msg="`)
	f.Fuzz(func(t *testing.T, line string) {
		if logged, ok := parseLoggedError(line); ok == (logged.Failure == trace.Failure{}) {
			t.Errorf("got %v with %+v", ok, logged)
		}
	})
}
