package harness_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

type executorFactory func(*rest.Config, *url.URL) (remotecommand.Executor, error)

// roleAsker starts a Pod, asks it for its role, and keeps the answer in a ConfigMap.
func roleAsker(newExecutor executorFactory) harness.Candidate {
	return harness.Manager("op", func(_ context.Context, mgr manager.Manager) error {
		pods := kubernetes.NewForConfigOrDie(mgr.GetConfig()).CoreV1().RESTClient()
		return builder.ControllerManagedBy(mgr).For(widget("")).Owns(&corev1.Pod{}).Complete(reconciler(mgr.GetClient(), func(r widgetReconcile) error {
			pod := &corev1.Pod{ObjectMeta: r.childMeta("db"), Spec: podSpec()}
			if r.Get(r.ctx, client.ObjectKeyFromObject(pod), pod) != nil {
				return r.Create(r.ctx, pod)
			}
			if pod.Status.Phase != corev1.PodRunning {
				return nil
			}
			command := &corev1.PodExecOptions{Command: []string{"role"}, Stdout: true}
			executor, err := newExecutor(mgr.GetConfig(), pods.Post().Namespace("shop").Resource("pods").Name("db").
				SubResource("exec").VersionedParams(command, clientgoscheme.ParameterCodec).URL())
			if err != nil {
				return err
			}
			var role strings.Builder
			if err := executor.StreamWithContext(r.ctx, remotecommand.StreamOptions{Stdout: &role}); err != nil {
				return err
			}
			return r.setConfig("role", role.String())
		}))
	})
}

func TestExecIsAnsweredInVirtualTime(t *testing.T) {
	for name, newExecutor := range map[string]executorFactory{
		"spdy": func(c *rest.Config, u *url.URL) (remotecommand.Executor, error) {
			return remotecommand.NewSPDYExecutor(c, "POST", u)
		},
		"websocket": func(c *rest.Config, u *url.URL) (remotecommand.Executor, error) {
			return remotecommand.NewWebSocketExecutor(c, "GET", u.String())
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario(roleAsker(newExecutor))
			s.Limits.ForcedPasses = 8
			expect(t, s, reports.Inconclusive, "not simulated", "pods/exec")

			s.Platform = []platform.Behavior{platform.Exec(func(pod *corev1.Pod, _ string, command []string) (string, error) {
				return pod.Name + " " + command[0] + " primary", nil
			})}
			s.Steps = []harness.Step{harness.Assert("the role is known", func(ctx context.Context, c client.Client) error {
				var config corev1.ConfigMap
				if err := c.Get(ctx, client.ObjectKey{Namespace: "shop", Name: "config"}, &config); err != nil || config.Data["role"] != "db role primary" {
					return fmt.Errorf("got %q, %w", config.Data, err)
				}
				return nil
			})}
			if result := expect(t, s, reports.Converged); len(result.Notes) > 0 {
				t.Errorf("want no notes, got %q", result.Notes)
			}
		})
	}
}
