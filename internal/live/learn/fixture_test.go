package learn

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/platform/platformfile"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// fakeCluster is a simulated cluster that records the writes made to it. A test may use two: one to record an operator's writes, and one to
// stand in for the user's real cluster, which receives those writes as dry runs.
type fakeCluster struct {
	t      *testing.T
	config *rest.Config
	writes []*trace.Write
}

var baseObjects = []string{
	"{kind: Namespace, metadata: {name: shop}}", "{kind: Namespace, metadata: {name: bank}}",
	"{kind: ServiceAccount, metadata: {name: default, namespace: shop}}", "{kind: ServiceAccount, metadata: {name: default, namespace: bank}}",
}

func newCluster(t *testing.T, plugins ...admission.Plugin) *fakeCluster {
	t.Helper()
	c := &fakeCluster{t: t}
	server, err := apiserver.New(apiserver.Options{
		Admission: append(admission.Stock(), plugins...),
		Record: func(w *trace.Write) {
			own := *w
			own.Actor.Role = trace.Candidate
			c.writes = append(c.writes, &own)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	c.config = &rest.Config{Host: "http://simulator.invalid", Transport: server, QPS: -1, WarningHandlerWithContext: rest.NoWarnings{}}
	c.create(baseObjects...)
	c.writes = nil
	return c
}

// object parses an object from YAML. apiVersion defaults to v1, and the namespace to "shop".
func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	content, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	o := &unstructured.Unstructured{Object: parse(content)}
	if o.GetAPIVersion() == "" {
		o.SetAPIVersion("v1")
	}
	if o.GetNamespace() == "" && !slices.Contains([]string{"Namespace", "MutatingWebhookConfiguration", "CustomResourceDefinition", "PriorityClass"}, o.GetKind()) {
		o.SetNamespace("shop")
	}
	return o
}

func (c *fakeCluster) resource(o *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	return dynamic.NewForConfigOrDie(c.config).Resource(resource).Namespace(o.GetNamespace())
}

func (c *fakeCluster) create(texts ...string) (stored *unstructured.Unstructured) {
	c.t.Helper()
	for _, text := range texts {
		var err error
		o := object(c.t, text)
		if stored, err = c.resource(o).Create(c.t.Context(), o, metav1.CreateOptions{}); err != nil {
			c.t.Fatal(err)
		}
	}
	return stored
}

func (c *fakeCluster) update(text string) *unstructured.Unstructured {
	c.t.Helper()
	o := object(c.t, text)
	stored, err := c.resource(o).Update(c.t.Context(), o, metav1.UpdateOptions{})
	if err != nil {
		c.t.Fatal(err)
	}
	return stored
}

// learnByDryRuns learns a platform from c, by sending it the objects as dry runs, as if an operator had created them.
func (c *fakeCluster) learnByDryRuns(objects ...string) *Platform {
	c.t.Helper()
	run := newCluster(c.t)
	run.create(objects...)
	return c.learnFromRun(run)
}

func (c *fakeCluster) learnFromRun(run *fakeCluster) *Platform {
	c.t.Helper()
	cluster, err := Connect(c.t.Context(), c.config)
	if err != nil {
		c.t.Fatal(err)
	}
	before := len(c.writes)
	platform, err := cluster.Learn(c.t.Context(), run.writes, DryRunOptions{Source: "a test", Fallback: "bank", Secrets: new(redact.Secrets), Progress: func(string) {}})
	if err != nil {
		c.t.Fatal(err)
	}
	if len(c.writes) > before {
		c.t.Errorf("the cluster got a write to %s", c.writes[before].Key)
	}
	return platform
}

// records returns the cluster's successful writes as the records of an audit log at level RequestResponse.
func (c *fakeCluster) records() (records []*auditlog.Record) {
	for n, w := range slicesx.Filter(c.writes, func(w *trace.Write) bool { return w.Refusal == nil }) {
		records = append(records, &auditlog.Record{
			ID: fmt.Sprint(n), Time: w.Time.Add(time.Duration(n) * time.Millisecond), Verb: string(w.Verb), Resource: w.Resource, Namespace: w.Key.Namespace, Name: w.Asked.GetName(),
			Request: []byte(toJSON(fieldpath.Fields(w.Asked))), Response: []byte(toJSON(fieldpath.Fields(w.After))),
		})
	}
	return records
}

func learnFromLog(t *testing.T, options LogOptions, records ...*auditlog.Record) *Platform {
	t.Helper()
	log := NewLog(options)
	for _, r := range slices.Backward(records) {
		if err := log.Add(r); err != nil {
			t.Fatal(err)
		}
	}
	platform, err := log.Platform("a test")
	if err != nil {
		t.Fatal(err)
	}
	return platform
}

// clusterWithPlatform returns a simulated cluster that has loaded a learned platform file.
func clusterWithPlatform(t *testing.T, platform *Platform, settings ...string) *fakeCluster {
	t.Helper()
	file, err := platformfile.Read("learned.yaml", bytes.NewReader(platform.File))
	if err != nil {
		t.Fatalf("%v\n%s", err, platform.File)
	}
	parts := file.Parts("learned", settings)
	c := newCluster(t, parts.Plugins...)
	for _, o := range parts.Objects {
		c.create(toJSON(fieldpath.Fields(o)))
	}
	return c
}

// differences lists how two objects differ, leaving out what no platform could have caused, such as a generated name.
func differences(t *testing.T, a, b *unstructured.Unstructured) (changes []string) {
	t.Helper()
	content := func(o *unstructured.Unstructured) map[string]any {
		decoded, err := decode(o.Object)
		if err != nil {
			t.Fatal(err)
		}
		if decoded.GetGenerateName() != "" {
			decoded.SetName("")
		}
		return withoutGenerated(decoded)
	}
	for _, c := range fieldpath.Significant(fieldpath.Diff(content(a), content(b))) {
		changes = append(changes, fmt.Sprintf("%s: %v, not %v", c.Path, c.Old, c.New))
	}
	return changes
}

// webhook turns a function into a mutating webhook for the tests to learn. As in kube-apiserver, the default admission plugins run again
// after it has changed an object.
type webhook[T client.Object] func(*admission.Request, T)

func (webhook[T]) Name() string { return "acme" }

func (w webhook[T]) Mutate(ctx context.Context, request *admission.Request) error {
	if o, ok := request.Object.(T); ok {
		w(request, o)
	}
	return request.Reinvoke(ctx)
}

func expectFileContains(t *testing.T, platform *Platform, words ...string) {
	t.Helper()
	for _, w := range words {
		if !strings.Contains(string(platform.File), w) {
			t.Errorf("the file lacks %q:\n%s", w, platform.File)
		}
	}
}

func expectNoMention(t *testing.T, platform *Platform, words ...string) {
	t.Helper()
	for _, w := range words {
		if strings.Contains(fmt.Sprint(string(platform.File), platform.Learned, platform.Gaps), w) {
			t.Errorf("the file has %q:\n%s", w, platform.File)
		}
	}
}

func pod(metadata, container string) string {
	return "{kind: Pod, metadata: {" + metadata + "}, spec: {containers: [{name: app, " + container + "}]}}"
}

func deployment(metadata string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {" + metadata + "}, spec: {selector: {matchLabels: {a: b}}," +
		" template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: 'app:1'}]}}}}"
}

func webhookConfiguration(resource, operations string) string {
	return "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: acme}, webhooks: [{name: hook.acme.example," +
		" sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: bank, name: hook}}," +
		" rules: [{apiGroups: ['*'], apiVersions: ['*'], resources: [" + resource + "], operations: [" + operations + "]}]}]}"
}
