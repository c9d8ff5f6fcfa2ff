package harness_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

type loggingTest struct {
	*testing.T
	log strings.Builder
}

func (t *loggingTest) Logf(format string, args ...any) { fmt.Fprintf(&t.log, format+"\n", args...) }

func TestTheOperatorsLogGoesToTheTests(t *testing.T) {
	t.Parallel()
	const password = "k8Qw31zLr9Xv"
	s := scenario(operator("op", func(r widgetReconcile) error {
		log.FromContext(r.ctx).Info("connecting", "with", password)
		return setsFixedConfig(r)
	}))
	s.Objects = append(s.Objects, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"password": password}})
	s.Limits.ForcedPasses = 4
	test := &loggingTest{T: t}
	harness.Check(test, s)
	text := test.log.String()
	if mustSay(t, text, " times)"); strings.Count(text, "connecting") != 1 || strings.Contains(text, password) {
		t.Errorf("want the line once, without the password:\n%s", text)
	}
}

// An operator may keep a channel or a ticker in a package variable, and so reuse it from one run to the next. That must work. Go crashes if
// either is used outside the testing/synctest bubble that made it, so the runs have to share one bubble.
func TestAChannelAndATickerInPackageVariables(t *testing.T) {
	slots := sync.OnceValue(func() chan int { return make(chan int, 1) })
	throttle := sync.OnceValue(func() *time.Ticker { return time.NewTicker(10 * time.Millisecond) })
	s := scenario(operator("op", requeueEvery(time.Hour, func(r widgetReconcile) error {
		slots() <- 1
		defer func() { <-slots() }()
		select {
		case <-throttle().C:
		case <-r.ctx.Done():
		}
		return setsFixedConfig(r)
	})))
	s.Limits.ForcedPasses, s.Steps = 4, []harness.Step{harness.Wait(time.Hour)}
	// Each run sets the virtual clock back, which leaves the ticker's next tick hours away. The run must still converge.
	for range 3 {
		expect(t, s, reports.Converged)
	}
}
