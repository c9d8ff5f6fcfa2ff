package platform_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
)

var (
	siteKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Site"}
	web      = metav1.ObjectMeta{Namespace: "shop", Name: "web"}
)

func site(image string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"namespace": web.Namespace, "name": web.Name}, "spec": map[string]any{"image": image, "theme": ""},
	}}
	object.SetGroupVersionKind(siteKind)
	return object
}

// newSiteReconciler returns a correct operator that does three things which could clash with add-ons: it fills in
// its custom resource's spec, copies that resource's labels, and changes a ConfigMap that its Pods use.
func newSiteReconciler(c client.Client) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		owner := site("")
		if err := c.Get(ctx, request.NamespacedName, owner); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		spec := owner.Object["spec"].(map[string]any)
		if spec["theme"] == "" {
			spec["theme"] = "plain"
			return reconcile.Result{}, c.Update(ctx, owner)
		}
		image, selector := spec["image"].(string), map[string]string{"app": web.Name}
		config, service, deployment := &corev1.ConfigMap{ObjectMeta: web}, &corev1.Service{ObjectMeta: web}, &appsv1.Deployment{ObjectMeta: web}
		for i, fill := range []func(){
			func() { config.Data = map[string]string{"image": image} },
			func() {
				if service.UID == "" {
					service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Selector: selector, Ports: []corev1.ServicePort{{Port: 80}}}
				}
			},
			func() {
				if template := &deployment.Spec.Template; deployment.UID == "" {
					from := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: config.Name}}
					deployment.Spec.Selector, template.Labels = &metav1.LabelSelector{MatchLabels: selector}, selector
					template.Spec.Containers = []corev1.Container{{Name: "web", EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: from}}}}
				}
				deployment.Spec.Template.Spec.Containers[0].Image = image
			},
		} {
			child := []client.Object{config, service, deployment}[i]
			_, err := controllerutil.CreateOrUpdate(ctx, c, child, func() error {
				if fill(); child.GetUID() == "" {
					child.SetLabels(owner.GetLabels())
				}
				return controllerutil.SetControllerReference(owner, child, c.Scheme())
			})
			if err != nil {
				return reconcile.Result{}, err
			}
		}
		return reconcile.Result{}, nil
	})
}

func TestACorrectOperatorPassesEveryCell(t *testing.T) {
	harness.CheckMatrix(t, harness.Scenario{
		Platform:   []platform.Behavior{platform.StandIn(siteKind)},
		Objects:    []client.Object{site("web:1")},
		Candidates: []harness.Candidate{harness.Reconciler("sites", newSiteReconciler, harness.For(site("")), harness.Owns(&appsv1.Deployment{}), harness.Owns(&corev1.Service{}))},
		Limits:     harness.Limits{ForcedPasses: 4},
		Steps: []harness.Step{harness.Apply(site("web:2")), harness.Assert("it rolled out", func(ctx context.Context, c client.Client) error {
			stored := &appsv1.Deployment{ObjectMeta: web}
			err := c.Get(ctx, client.ObjectKeyFromObject(stored), stored)
			if err == nil && (stored.Spec.Template.Spec.Containers[0].Image != "web:2" || stored.Status.ReadyReplicas != 1) {
				return fmt.Errorf("%d Pods of %s are ready", stored.Status.ReadyReplicas, stored.Spec.Template.Spec.Containers[0].Image)
			}
			return err
		})},
	}, platform.All()...)
}

func TestAFaultyWebhookIsNoFaultOfTheOperator(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.yaml")
	text := "version: 1\nwebhooks:\n- name: ours\n  kinds: [Service]\n  when: object.spec.absent\n  mutations: [{remove: spec.selector}]\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	result, err := harness.Run(t.Context(), harness.Scenario{
		Platform:   []platform.Behavior{platform.StandIn(siteKind), platform.File(path)},
		Objects:    []client.Object{site("web:1")},
		Candidates: []harness.Candidate{harness.Reconciler("sites", newSiteReconciler, harness.For(site("")))},
	})
	if err == nil || !strings.Contains(err.Error(), "p.yaml:5: no such key: absent") {
		t.Errorf("got %v, %v; want the file's error", result, err)
	}
}

func TestAFileThatNeverActsIsNoted(t *testing.T) {
	for kind, isNoted := range map[string]bool{"Secret": true, "Service": false} {
		path := filepath.Join(t.TempDir(), "p.yaml")
		text := "{version: 1, webhooks: [{name: ours, kinds: [" + kind + "], mutations: [{set: metadata.annotations.a, value: b}]}]}"
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		result, err := harness.Run(t.Context(), harness.Scenario{
			Platform:   []platform.Behavior{platform.StandIn(siteKind), platform.File(path)},
			Objects:    []client.Object{site("web:1")},
			Candidates: []harness.Candidate{harness.Reconciler("sites", newSiteReconciler, harness.For(site("")))},
			Limits:     harness.Limits{ForcedPasses: 2},
		})
		if err != nil || strings.Contains(strings.Join(result.Notes, ""), "p.yaml changed anything") != isNoted {
			t.Errorf("with a rule for a %s: %v, %v", kind, result, err)
		}
	}
}

// containerCounter is an operator's webhook that notes how many containers it saw.
type containerCounter struct{}

func (containerCounter) Default(_ context.Context, pod *corev1.Pod) error {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "containers", fmt.Sprint(len(pod.Spec.Containers)))
	return nil
}

func TestTheOrderOfWebhooks(t *testing.T) {
	last := []platform.Behavior{platform.WebhooksLast()}
	for _, test := range []struct {
		order        []platform.Behavior
		reinvocation registrationv1.ReinvocationPolicyType
		seen         string
	}{{nil, "Never", "2"}, {last, "Never", "1"}, {last, "IfNeeded", "2"}} {
		configuration := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "counter"}, Webhooks: []registrationv1.MutatingWebhook{{
			Name: "counter.example.com", AdmissionReviewVersions: []string{"v1"}, ReinvocationPolicy: &test.reinvocation, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{Namespace: "shop", Name: "counter", Path: new("/count")}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}}}
		pod := &corev1.Pod{ObjectMeta: web, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:1"}}}}
		harness.Check(t, harness.Scenario{
			Platform: append(slices.Clone(test.order), platform.Vault()),
			Objects:  []client.Object{configuration, pod},
			Limits:   harness.Limits{ForcedPasses: 1},
			Candidates: []harness.Candidate{harness.Manager("counter", func(_ context.Context, mgr manager.Manager) error {
				mgr.GetWebhookServer().Register("/count", admission.WithDefaulter[*corev1.Pod](mgr.GetScheme(), containerCounter{}))
				return builder.ControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
					return reconcile.Result{}, nil
				}))
			})},
			Steps: []harness.Step{harness.Assert("the webhook saw "+test.seen, func(ctx context.Context, c client.Client) error {
				stored := &corev1.Pod{}
				err := c.Get(ctx, client.ObjectKeyFromObject(pod), stored)
				if got := stored.Annotations["containers"]; err == nil && got != test.seen {
					return fmt.Errorf("with %v and %s, it saw %q", test.order, test.reinvocation, got)
				}
				return err
			})},
		})
	}
}
