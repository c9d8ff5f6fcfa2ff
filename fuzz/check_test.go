package fuzz_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

// inEmptyFolder changes to a temporary folder that has a copy of testdata, so that saved cases are not written to the repository.
func inEmptyFolder(t *testing.T) {
	folder := t.TempDir()
	if err := os.CopyFS(filepath.Join(folder, "testdata"), os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
}

func check(s harness.Scenario, options ...fuzz.Option) (*reports.Result, string) {
	t := &fakeTest{name: "TestSites/a case"}
	result := fuzz.Check(t, s, append([]fuzz.Option{fuzz.FailFast()}, options...)...)
	return result, t.failure
}

func TestFromFailureToRegression(t *testing.T) {
	inEmptyFolder(t)
	found, failure := check(siteScenario(loopsWithTLS), specsOnly)
	mustSay(t, failure, "churn on ConfigMap shop/docs", "tls: true", "testdata/kubesettle/TestSites/a_case/churn-configmap-", "go test", "-kubesettle.fuzz.cases=0")

	replayed, failure := check(siteScenario(loopsWithTLS), fuzz.Seed(9))
	if mustSay(t, failure, "tls: true", found.Search.Saved); replayed.Search.Cases > 0 {
		t.Errorf("the saved case should fail before any search:\n%s", replayed)
	}

	fixed, failure := check(siteScenario(correct), fuzz.Cases(0))
	if mustSay(t, fixed.String(), "1 saved case replayed"); failure != "" {
		t.Error(failure)
	}

	renamed := siteScenario(correct)
	renamed.Objects[0].SetName("blog")
	_, failure = check(renamed)
	mustSay(t, failure, found.Search.Saved, "the scenario has no Site shop/docs")

	rewrite := func(content string) {
		if err := os.WriteFile(found.Search.Saved, []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	rewrite("version: 1\ncase: {objects: [{object: Site shop/docs, patch: {spec: {workers: 99}}}]}")
	fixed, _ = check(siteScenario(correct), fuzz.Cases(0))
	mustSay(t, fixed.String(), "CONVERGED", "now refuses", found.Search.Saved)

	rewrite("version: 1\ncase: {objcts: []}")
	_, failure = check(siteScenario(correct))
	mustSay(t, failure, found.Search.Saved+":2", `"objects"`)
}

func TestTheFailingCasesLogIsShown(t *testing.T) {
	test := &fakeTest{name: "TestSites"}
	fuzz.Check(test, siteScenario(func(p *siteReconcile) error {
		log.FromContext(p.ctx).Info("reconciling", "tls", p.Spec.TLS)
		return loopsWithTLS(p)
	}), specsOnly, onlyTLS, fuzz.Cases(4), fuzz.SaveIn(""))
	if mustSay(t, test.log, `"tls"=true`); strings.Contains(test.log, `"tls"=false`) {
		t.Errorf("another case's log is shown:\n%s", test.log)
	}
}

func TestAFailureThatCannotBeSavedIsStillReported(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "cases")
	result := search(t, siteScenario(loopsWithTLS), reports.Diverged, specsOnly, fuzz.SaveIn(folder), fuzz.OnProgress(func(fuzz.Progress) {
		_ = os.WriteFile(folder, nil, 0o666) // put a file where the folder should be, so that saving fails
	}))
	mustSay(t, result.String(), "tls: true", "could not be saved")
}

func TestSettingsOfGoTest(t *testing.T) {
	t.Setenv("KUBESETTLE_FUZZ_CASES", "3")
	t.Setenv("KUBESETTLE_FUZZ_SHARD", "2/4")
	if result, _ := check(siteScenario(correct), fuzz.Cases(50)); result.Search.Cases != 3 {
		t.Errorf("the variable should win:\n%s", result)
	}
	t.Setenv("KUBESETTLE_FUZZ_SHARD", "half")
	_, failure := check(siteScenario(correct))
	mustSay(t, failure, "KUBESETTLE_FUZZ_SHARD", "such as 2/4")
}

func TestShort(t *testing.T) {
	short := flag.Lookup("test.short").Value
	defer func(old string) { _ = short.Set(old) }(short.String())
	_ = short.Set("true")
	if result, _ := check(siteScenario(correct), specsOnly); result.Search.Cases != 100 {
		t.Errorf("want 100 cases:\n%s", result)
	}
}

func TestTheDeadlineEndsTheSearch(t *testing.T) {
	late := &fakeTest{name: "TestLate", deadline: time.Now()}
	result := fuzz.Check(late, siteScenario(correct))
	mustSay(t, result.String(), "the test's deadline")
	if result.Verdict != reports.Inconclusive {
		t.Errorf("a search that tried nothing is no pass:\n%s", result)
	}
}

// FuzzSites fuzzes a correct operator, unless TestTarget sets SITES_LOOP to get one that loops.
func FuzzSites(f *testing.F) {
	s := siteScenario(correct)
	if os.Getenv("SITES_LOOP") != "" {
		s = siteScenario(loopsWithTLS)
	}
	fuzz.Target(f, s, specsOnly, fuzz.Pin("metadata", "spec.aliases", "spec.secretName"))
}

// The test reruns its own binary with -test.fuzz. The binary has no coverage instrumentation, so Go tries inputs
// at random, which is enough here.
func TestTarget(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	inEmptyFolder(t)
	run := func(loop string, args ...string) string {
		command := exec.CommandContext(t.Context(), self, args...)
		command.Env = append(os.Environ(), "SITES_LOOP="+loop)
		output, err := command.CombinedOutput()
		if (err != nil) != (loop != "") {
			t.Fatalf("%q ends with %v:\n%s", args, err, output)
		}
		return string(output)
	}
	want := []string{"DIVERGED", "tls: true", "testdata/kubesettle/FuzzSites/churn-configmap-", "-run 'FuzzSites$'"}
	output := run("yes", "-test.run=^$", "-test.fuzz=FuzzSites", "-test.fuzztime=2000x", "-test.parallel=1", "-test.fuzzcachedir="+t.TempDir())
	if mustSay(t, output, want...); strings.Contains(output, "mode:") || strings.Contains(output, "workers:") {
		t.Errorf("the case is not shrunk:\n%s", output)
	}
	mustSay(t, run("yes", "-test.run=FuzzSites"), want...)
	mustSay(t, run("", "-test.run=FuzzSites", "-test.v"), "1 saved case replayed")
}
