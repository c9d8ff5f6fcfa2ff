package harness_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

func TestAppliesThatShareAFieldManagerAreToldSo(t *testing.T) {
	t.Parallel()
	appliesKey := func(key string) reconcileFunc {
		return func(r widgetReconcile) error {
			return r.Apply(r.ctx, corev1apply.ConfigMap("config", "shop").WithData(map[string]string{key: "on"}), client.FieldOwner("op"))
		}
	}
	const advice = "share one field manager"
	expect(t, scenario(operator("op", func(r widgetReconcile) error { return errors.Join(appliesKey("a")(r), appliesKey("b")(r)) })), reports.Diverged, advice)
	expect(t, scenario(operator("a", requeueEvery(time.Minute, appliesKey("a"))), operator("b", requeueEvery(time.Minute, appliesKey("b")))), reports.Diverged, advice)

	var turn int
	alternates := scenario(operator("op", func(r widgetReconcile) error { turn++; return appliesKey([]string{"a", "b"}[turn%2])(r) }))
	if report := expect(t, alternates, reports.Diverged).String(); strings.Contains(report, advice) {
		t.Error("one apply whose content is unstable has no other to share a manager with")
	}
}

func TestFieldAndAdviceFitTheMistake(t *testing.T) {
	t.Parallel()
	readRule := func(resource string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{"get"}}
	}
	on := func(behavior platform.Behavior, act reconcileFunc) harness.Scenario {
		s := scenario(operator("op", act))
		s.Platform = []platform.Behavior{behavior}
		return s
	}
	var turn int
	for name, test := range map[string]struct {
		scenario           harness.Scenario
		field, says, omits string
	}{
		"a list without keys in an unstable order": {
			scenario: scenario(operator("op", func(r widgetReconcile) error {
				role := &rbacv1.Role{ObjectMeta: r.childMeta("reader")}
				return r.createOrUpdate(role, func() {
					role.Rules = []rbacv1.PolicyRule{readRule("pods"), readRule("services")}
					if turn++; turn%2 == 0 {
						slices.Reverse(role.Rules)
					}
				})
			})),
			field: "rules", says: "only the order of rules changes",
		},
		"rules in an aggregated role": {
			scenario: scenario(operator("op", requeueEvery(10*time.Minute, func(r widgetReconcile) error {
				role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "monitor"}}
				return r.createOrUpdate(role, func() {
					selector := metav1.LabelSelector{MatchLabels: map[string]string{"aggregate-to": "monitor"}}
					role.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{selector}}
					role.Rules = []rbacv1.PolicyRule{readRule("pods")}
				})
			}))),
			field: "rules", says: "put yours in a ClusterRole that it selects",
		},
		"an apply that another writer undoes": {
			scenario: on(
				platform.Writer("tuner", func(config *corev1.ConfigMap) {
					if config.Name == "config" {
						config.Data["mode"] = "tuned"
					}
				}),
				appliesMode("op", "fast")),
			field: "data.mode", says: "omit it from what you apply", omits: "wastes a call",
		},
		"a webhook that appends": {
			scenario: on(
				platform.Mutator("tracer", func(config *corev1.ConfigMap) {
					if config.Name == "config" {
						config.Finalizers = append(config.Finalizers, "example.com/tracing")
					}
				}),
				requeueEvery(10*time.Minute, func(r widgetReconcile) error {
					config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config")}
					if !r.exists(config) {
						return r.Create(r.ctx, config)
					}
					return r.Update(r.ctx, config)
				})),
			field: "metadata.finalizers", says: "adds to metadata.finalizers on every write", omits: "\n       ~ metadata.finalizers",
		},
		"a copy of the owner's resourceVersion": {
			scenario: scenario(operator("op", func(r widgetReconcile) error {
				config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config")}
				if err := r.createOrUpdate(config, func() { config.Data = map[string]string{"source": r.widget.GetResourceVersion()} }); err != nil {
					return err
				}
				return r.setStatus("configVersion", config.ResourceVersion)
			})),
			field: "data.source", says: "records the resourceVersion of an object that you write as well",
		},
		"a stamp three times a second": {
			scenario: scenario(operator("op", requeueEvery(300*time.Millisecond, func(r widgetReconcile) error {
				return r.setStatus("lastSync", time.Now().Format(time.RFC3339Nano))
			}), ignoreStatus)),
			field: "status.lastSync", says: "requeue after a second or more", omits: "Allow",
		},
		"objects with generated names": {
			scenario: scenario(operator("op", requeueEvery(15*time.Minute, func(r widgetReconcile) error {
				return r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", GenerateName: "seed-"}})
			}))),
			field: "metadata.generateName", says: "growth of ConfigMap",
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := expect(t, test.scenario, reports.Diverged, test.says)
			if f := result.Findings; len(f) != 1 || !slices.Equal(f[0].Fields, []string{test.field}) {
				t.Errorf("want one finding, about %s", test.field)
			}
			if test.omits != "" && strings.Contains(result.String(), test.omits) {
				t.Errorf("the report says %q", test.omits)
			}
		})
	}
}

func TestALoopThatALostWriteCausesGetsThatCause(t *testing.T) {
	t.Parallel()
	// The CRD has no field "restarted", so the API server prunes it.
	result := expect(t, scenario(operator("op", requeueEvery(10*time.Minute, func(r widgetReconcile) error {
		if r.widget.Object["restarted"] == true {
			return nil
		}
		r.widget.Object["restarted"] = true
		return errors.Join(r.setConfig("restartedAt", now()), r.Update(r.ctx, r.widget))
	}), ignoreStatus)), reports.Diverged)
	i := slices.IndexFunc(result.Findings, func(f reports.Finding) bool { return f.Type == reports.Churn })
	if i < 0 {
		t.Fatal("want churn on the ConfigMap")
	}
	churn := result.Findings[i]
	mustSay(t, strings.Join(churn.Cause.Proven, "\n")+churn.Remedy, "schema pruning does not remove restarted", "add restarted to the CRD's schema")
	if churn.Allowance != "" {
		t.Errorf("it offers to allow the loop: %s", churn.Allowance)
	}
}
