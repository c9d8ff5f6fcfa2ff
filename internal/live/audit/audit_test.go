package audit

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/reports"
)

// busyCluster returns the requests of a cluster that is busy but has no loop. Every entry of the healthyActivity table runs in it, each in
// its own namespace.
func busyCluster() *script {
	s := newScript()
	for i, name := range slices.Sorted(maps.Keys(healthyActivity)) {
		s.namespace = fmt.Sprint("team-", i)
		healthyActivity[name](s)
	}
	s.namespace = "shop"
	return s
}

func TestTheResultDoesNotDependOnHowTheLogIsSplitOrOrdered(t *testing.T) {
	s := busyCluster()
	restartedPod(30*second, 12)(s)
	wipedDefault(minute, 30*ms, 12)(s)
	log := s.log(metadata)
	want := judgeLogs(t, window.Config{}, log)
	expectFindings(t, want, 2, "recreate loop on Pod shop/web-0", "fight over widgets shop/guest")

	lines := slices.Collect(bytes.Lines(log))
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(lines), func(a, b int) { lines[a], lines[b] = lines[b], lines[a] })
	half := len(lines) / 2
	t.Setenv("TMPDIR", t.TempDir())
	onDisk := &Audit{sorter: sorter{limit: 64 << 10}}
	got := judgeLogsWith(t, onDisk, window.Config{}, slices.Concat(lines[half:]...), slices.Concat(lines[:half+1000]...))
	if len(onDisk.sorter.runEnds) < 10 {
		t.Errorf("the log was sorted in %d runs", len(onDisk.sorter.runEnds))
	}
	// Lines that are in both logs count twice as audit events, but only once as writes.
	if text := strings.Replace(got.String(), fmt.Sprint(len(lines)+1000), fmt.Sprint(len(lines)), 1); text != want.String() {
		t.Errorf("got\n%s\nwant\n%s", text, want)
	}
}

func TestAWindowWithNoLoopSaysItsLength(t *testing.T) {
	s := newScript()
	s.addCall(0, "operator create configmaps a", "")
	s.addCall(90*minute, "operator delete configmaps a", "")
	log := s.log(metadata)
	expectFindings(t, judgeLogs(t, window.Config{}, append(log, log[:50]...)), 0, "CONVERGED  no loop in this window of 1h30m\n", "lines skipped: 1")

	reads := bytes.ReplaceAll(bytes.ReplaceAll(log, []byte(`"create"`), []byte(`"get"`)), []byte(`"delete"`), []byte(`"list"`))
	expectFindings(t, judgeLogs(t, window.Config{}, reads), 0, "INCONCLUSIVE  the log has no finished write")
	expectFindings(t, judgeLogs(t, window.Config{}, nil), 0, "INCONCLUSIVE  the log is empty")
}

func TestWhatIsNotProvenIsANote(t *testing.T) {
	s := newScript()
	restartedPod(30*second, 4)(s)
	expectFindings(t, judgeLogs(t, window.Config{}, s.log(metadata)), 0, "Pod shop/web-0 is deleted and created again and again, by operator (manager) (3 times in 1m", "too few turns")
}

func TestWastedCallsFailOnlyWhenStrict(t *testing.T) {
	s := newScript()
	s.every(minute, 12, func(t time.Duration, _ int) { s.addCall(t, "operator update configmaps same", "") })
	for _, l := range []auditLevel{metadata, requestResponse} {
		expectFindings(t, judgeLogs(t, window.Config{}, s.log(l)), 0, "it only wastes calls")
		expectFindings(t, judgeLogs(t, window.Config{Strict: true}, s.log(l)), 1, "futile writes to ConfigMap shop/same")
	}
}

func TestOneFaultIsOneFinding(t *testing.T) {
	s := newScript()
	for _, s.namespace = range []string{"a", "b", "c"} {
		loops["a Job that is replaced at once"].write(s)
		s.every(20*ms, 500, func(t time.Duration, i int) {
			s.addCall(t, "operator update widgets.example.com/status build", `{"status":{"ready":%v}}`, i%2 == 0)
		})
	}
	expectFindings(t, judgeLogs(t, window.Config{}, s.log(requestResponse)), 1, "and 2 others", "operator (manager) keeps changing status.ready of Widget")
}

func TestAllowancesNameTheKindAtEveryLevel(t *testing.T) {
	s := newScript()
	wipedDefault(minute, 30*ms, 12)(s)
	allow := []judge.Allowance{{Finding: reports.Fight, Kind: "Widget", Name: "g*", Reason: "known"}, {Kind: "Pod", Reason: "stale"}}
	for _, l := range []auditLevel{metadata, requestResponse} {
		expectFindings(t, judgeLogs(t, window.Config{Allow: allow}, s.log(l)), 0, "allowed (fight Widget g*): known", "an allowance matched nothing (Pod)")
		expectFindings(t, judgeLogs(t, window.Config{Allow: allow[1:]}, s.log(l)), 1)
	}
}

func TestNoReportHoldsASecretsValue(t *testing.T) {
	const password, encoded = "tR7-kq92Lm-xP4zW", "dFI3LWtxOTJMbS14UDR6Vw=="
	s := newScript()
	s.every(minute, 12, func(t time.Duration, _ int) {
		s.addCall(t, "vault update secrets db", `{"data":{"password":%q}}`, encoded)
		s.addCall(t+ms, "operator update secrets db", `{"data":{"password":"b3RoZXI="}}`)
		s.addCall(t, "vault update configmaps copy", `{"data":{"line":"use %s here"}}`, password)
		s.addCall(t+ms, "operator update configmaps copy", `{"data":{"line":"none"}}`)
	})
	result := judgeLogs(t, window.Config{}, s.log(requestResponse))
	expectFindings(t, result, 2, "data.password", "<redacted>")
	var saved strings.Builder
	if err := result.Write(&saved, reports.JSON); err != nil || strings.Contains(saved.String(), password) || strings.Contains(saved.String(), encoded[:12]) {
		t.Errorf("%v\n%s", err, &saved)
	}
}

func TestNoReportHoldsTheValueOfARefusedSecret(t *testing.T) {
	const password = "tR7-kq92Lm-xP4zW"
	s := newScript()
	s.every(minute, 12, func(t time.Duration, _ int) {
		c := s.addCall(t, "vault create secrets db", `{"stringData":{"key":%q}}`, password)
		c.errorCode, c.admission = 403, `{"weak":"`+password+`"}`
	})
	result := judgeLogs(t, window.Config{}, s.log(request))
	if expectFindings(t, result, 1, "stuck on Secret", "weak"); strings.Contains(result.String(), password) {
		t.Error(result)
	}
}

func TestAnApplyThatCreatesIsFoundWhereTheLogGivesNoStatus(t *testing.T) {
	s := newScript()
	s.every(30*second, 8, func(t time.Duration, _ int) {
		s.addCall(t, "operator delete services web", "")
		s.addCall(t+100*ms, "operator patch services web", `{"apiVersion":"v1","kind":"Service","spec":{"type":"ClusterIP"}}`)
	})
	expectFindings(t, judgeLogs(t, window.Config{}, s.log(requestResponse)), 1, "recreate loop on Service shop/web")
}

func TestLogsOfTwoClustersAreKeptApart(t *testing.T) {
	s := newScript()
	wipedDefault(minute, 30*ms, 12)(s)
	var log []byte
	for line := range bytes.Lines(s.log(metadata)) {
		log = fmt.Appendf(log, `{"resourceId":"cluster-%v","properties":{"log":%q}}`+"\n", bytes.Contains(line, []byte(`"registry"`)), line)
	}
	expectFindings(t, judgeLogs(t, window.Config{}, log), 0, "with 24 writes")
}

// FuzzAudit repeats the fuzzed log lines many times, so that they look like a loop and reach the code that detects and reports loops.
func FuzzAudit(f *testing.F) {
	for _, name := range slices.Sorted(maps.Keys(loops)) {
		s := newScript()
		loops[name].write(s)
		s.calls = s.calls[:min(len(s.calls), 6)]
		f.Add(s.log(requestResponse))
	}
	f.Fuzz(func(t *testing.T, lines []byte) {
		a := New()
		defer a.Close()
		for turn := range 12 {
			_ = a.Read(t.Context(), "log", bytes.NewReader(bytes.ReplaceAll(lines, []byte("2026-03-01T"), fmt.Appendf(nil, "2026-03-01T10:00:%02dZ\",\"was\":\"", turn))))
		}
		result, err := a.Judge(t.Context(), window.Config{Strict: true})
		if err != nil || (len(result.Findings) > 0) != (result.Verdict == reports.Diverged) {
			t.Errorf("%v\n%s", err, result)
		}
	})
}
