package harness_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

func TestAReconcileThatPanicsBlocksOrLeaksGetsAVerdict(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		act     reconcileFunc
		verdict reports.Verdict
		says    []string
	}{
		"panics": {func(widgetReconcile) error { panic("oops") }, reports.Diverged, []string{"stuck on Widget shop/w", "misbehaving_test.go:", "oops"}},
		"blocks": {func(widgetReconcile) error { select {} }, reports.Inconclusive, []string{"stalled", "misbehaving_test.go:"}},
		"polls for ever": {func(r widgetReconcile) error {
			for {
				_ = r.Get(r.ctx, client.ObjectKeyFromObject(r.widget), r.widget)
			}
		}, reports.Inconclusive, []string{"stalled"}},
		"leaks": {func(r widgetReconcile) error { go func() { select {} }(); return setsFixedConfig(r) }, reports.Converged, []string{"left goroutines"}},
		"leaks a ticker": {func(r widgetReconcile) error {
			go func() {
				for range time.Tick(time.Hour) {
					runtime.Gosched()
				}
			}()
			return setsFixedConfig(r)
		}, reports.Converged, []string{"left goroutines"}},
		"handles errors globally": {func(r widgetReconcile) error {
			utilruntime.HandleErrorWithContext(r.ctx, errors.New("x"), "y")
			return setsFixedConfig(r)
		}, reports.Converged, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario(operator("op", test.act))
			s.Limits.Horizon = 10 * time.Minute
			expect(t, s, test.verdict, test.says...)
		})
	}
}

func TestABlockedMutexEndsTheRun(t *testing.T) {
	t.Parallel()
	var held sync.Mutex
	held.Lock()
	defer held.Unlock()
	s := scenario(operator("op", func(widgetReconcile) error {
		held.Lock()
		defer held.Unlock()
		return nil
	}))
	s.Limits.Stall = 3 * time.Second
	expect(t, s, reports.Inconclusive, "misbehaving_test.go:", "sync.Mutex.Lock", "Scenario.RealClock")
}

func TestPanicsOutsideReconcileAreErrors(t *testing.T) {
	t.Parallel()
	for name, candidate := range map[string]harness.Candidate{
		"a predicate": operator("op", setsFixedConfig, harness.For(widget(""),
			builder.WithPredicates(predicate.NewPredicateFuncs(func(client.Object) bool { panic("oops") })))),
		"a runnable": harness.Manager("op", func(_ context.Context, mgr manager.Manager) error {
			return mgr.Add(manager.RunnableFunc(func(context.Context) error { panic("oops") }))
		}),
		"an index": harness.Manager("op", func(ctx context.Context, mgr manager.Manager) error {
			return mgr.GetFieldIndexer().IndexField(ctx, &corev1.Namespace{}, "x", func(client.Object) []string { panic("oops") })
		}),
		"a function": harness.Func("op", func(context.Context, *rest.Config) error { panic("oops") }),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := harness.Run(t.Context(), scenario(candidate))
			if err == nil {
				t.Fatal("it ran")
			}
			mustSay(t, err.Error(), "misbehaving_test.go:", "oops")
		})
	}
}

func TestGoexitInReconcileIsAnError(t *testing.T) {
	t.Parallel()
	_, err := harness.Run(t.Context(), scenario(operator("op", func(widgetReconcile) error { runtime.Goexit(); return nil })))
	if err == nil {
		t.Fatal("it ran")
	}
	mustSay(t, err.Error(), "t.Fatal")
}

func TestGoexitInAPlatformFunctionIsAnError(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", setsFixedConfig))
	s.Platform = []platform.Behavior{platform.Mutator("fatal", func(*corev1.ConfigMap) { runtime.Goexit() })}
	_, err := harness.Run(t.Context(), s)
	if err == nil {
		t.Fatal("it ran")
	}
	mustSay(t, err.Error(), "t.Fatal")
}

func TestTheAmbientKubeconfigIsOutOfReach(t *testing.T) {
	const own = "/no/such/kubeconfig"
	t.Setenv("KUBECONFIG", own)
	expect(t, scenario(operator("op", func(r widgetReconcile) error {
		fromKubeconfig, err := client.New(config.GetConfigOrDie(), client.Options{})
		if err != nil {
			return err
		}
		return fromKubeconfig.List(r.ctx, new(corev1.PodList))
	})), reports.Inconclusive, "default kubeconfig", "mgr.GetConfig()")
	if got := os.Getenv("KUBECONFIG"); got != own {
		t.Errorf("KUBECONFIG is left as %q", got)
	}
}

func TestACancelledContextEndsTheRun(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	started := make(chan struct{}, 1)
	go func() { <-started; cancel() }()
	s := scenario(operator("op", requeueEvery(time.Second, func(widgetReconcile) error {
		select {
		case started <- struct{}{}:
		default:
		}
		return nil
	})))
	s.Limits.Horizon = 100_000 * time.Hour
	if _, err := harness.Run(ctx, s); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}
