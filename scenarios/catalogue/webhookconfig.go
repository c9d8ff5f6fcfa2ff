package catalogue

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// In these loops, a platform's controller writes to a webhook configuration.

// newWebhookConfiguration sets every field that has a default, so that the API server stores it exactly as sent.
func newWebhookConfiguration(app *v1.App) *admissionv1.ValidatingWebhookConfiguration {
	service := &admissionv1.ServiceReference{Namespace: app.Namespace, Name: app.Name, Port: new(int32(443))}
	return &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: app.Name},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:         "monitors.example.com",
			ClientConfig: admissionv1.WebhookClientConfig{Service: service},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule: admissionv1.Rule{
					APIGroups: []string{v1.GroupVersion.Group}, APIVersions: []string{"v1"},
					Resources: []string{"monitors"}, Scope: new(admissionv1.NamespacedScope),
				},
			}},
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			FailurePolicy:           new(admissionv1.Fail),
			MatchPolicy:             new(admissionv1.Equivalent),
			NamespaceSelector:       &metav1.LabelSelector{},
			ObjectSelector:          &metav1.LabelSelector{},
			TimeoutSeconds:          new(int32(10)),
		}},
	}
}

// replacedWebhookCA is an operator that overwrites its webhooks every five minutes. That removes
// the CA bundle which it asked cert-manager to inject, so the two fight.
func replacedWebhookCA() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := newWebhookConfiguration(app)
		desired.Annotations = map[string]string{"cert-manager.io/inject-ca-from": app.Namespace + "/" + app.Name}
		return ctrl.Result{RequeueAfter: 5 * time.Minute}, ensure(ctx, r, desired, func(live *admissionv1.ValidatingWebhookConfiguration) error {
			if r.Fixed {
				desired.Webhooks[0].ClientConfig.CABundle = live.Webhooks[0].ClientConfig.CABundle
			}
			live.Webhooks = desired.Webhooks
			return r.Update(ctx, live)
		})
	}
	return scenarios.Loop{
		Name:    "replaced-webhook-ca",
		Report:  "tigera/operator#5243",
		Base:    operator{Reconcile: reconcile}.scenario,
		Trigger: scenarios.On(platform.CertManager()),
		Done: fixture.Expect("the webhook has a CA", "web", func(c *admissionv1.ValidatingWebhookConfiguration) bool {
			return len(c.Webhooks[0].ClientConfig.CABundle) > 0
		}),
		Want: scenarios.Want{
			Finding: reports.Fight, Kind: "ValidatingWebhookConfiguration",
			Field: "webhooks[name=monitors.example.com].clientConfig.caBundle", Mentions: []string{"cainjector"},
		},
		LongTimer: true,
	}
}

// aksSelector is an operator that keeps removing the expressions that AKS adds to its webhook's namespaceSelector.
func aksSelector() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := newWebhookConfiguration(app)
		return ctrl.Result{}, ensure(ctx, r, desired, func(live *admissionv1.ValidatingWebhookConfiguration) error {
			if r.Fixed {
				desired.Webhooks[0].NamespaceSelector.MatchExpressions = live.Webhooks[0].NamespaceSelector.MatchExpressions
			}
			if equality.Semantic.DeepEqual(live.Webhooks, desired.Webhooks) {
				return nil
			}
			live.Webhooks = desired.Webhooks
			return r.Update(ctx, live)
		})
	}
	return scenarios.Loop{
		Name:    "aks-selector",
		Report:  "kai-scheduler/KAI-Scheduler#1292",
		Base:    operator{Reconcile: reconcile, Watches: kinds(&admissionv1.ValidatingWebhookConfiguration{})}.scenario,
		Trigger: scenarios.On(platform.AKS()),
		Done: fixture.Expect("the webhook has the terms of AKS", "web", func(c *admissionv1.ValidatingWebhookConfiguration) bool {
			return len(c.Webhooks[0].NamespaceSelector.MatchExpressions) == 2
		}),
		Want: scenarios.Want{
			Finding: reports.Fight, Kind: "ValidatingWebhookConfiguration",
			Field: "webhooks[name=monitors.example.com].namespaceSelector", Mentions: []string{"admissionsenforcer"},
		},
	}
}
