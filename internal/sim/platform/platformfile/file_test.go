package platformfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/admission"
)

const (
	// forPods, forWidgets and onServices are each the first five lines of a platform file. A test appends a mutation, so an error in that
	// mutation must cite line 6.
	forPods    = "version: 1\nwebhooks:\n- name: ours\n  kinds: [Pod]\n  mutations:\n"
	forWidgets = "version: 1\nwebhooks:\n- name: ours\n  kinds: [Widget.example.com]\n  mutations:\n"
	onServices = "version: 1\ncontrollers:\n- name: ours\n  kinds: [Service]\n  mutations:\n"
	label      = "  - {set: metadata.labels.a, value: b}\n"
)

var invalidFiles = []struct{ text, want string }{
	{"# nothing\n", "p.yaml: the platform file is empty"},
	{"webhooks: []\n", `p.yaml:1: a platform file needs the key "version: 1"`},
	{"version: 2\nnovel: true\n", "p.yaml:1: the platform file has version 2"},
	{"version: one\n", "p.yaml:1: version must be the number 1"},
	{"version: 1\n", "p.yaml:1: the platform does nothing"},
	{"apiVersion: v1\nkind: ConfigMap\n", "p.yaml:1: this is a Kubernetes object and not a platform file"},
	{forPods + label + "---\na: b\n", "p.yaml:8: a platform file is one document"},
	{"version: 1\nwebhook: []\n", `p.yaml:2: unknown key "webhook" in the document; did you mean "webhooks"?`},
	{"version: 1\ndisables: [loadbalancer]\n", `p.yaml:2: "loadbalancer" is not a stock controller; did you mean "load-balancer"?`},
	{"version: 1\nwebhooks:\n- kinds: [Pod]\n", "p.yaml:3: it needs a name"},
	{"version: 1\nwebhooks:\n- name: ours\n", "p.yaml:3: ours needs kinds"},
	{"version: 1\nwebhooks:\n-\n", "p.yaml:3: it needs a name"},
	{forPods, "p.yaml:3: ours has no mutations"},
	{strings.Replace(forPods, "[Pod]", "[deployments]", 1), `p.yaml:4: "deployments" is not a kind; did you mean "Deployment"?`},
	{strings.Replace(forPods, "[Pod]", "[Widget]", 1), `p.yaml:4: "Widget" is not a built-in kind`},
	{strings.Replace(forPods, "[Pod]", "[Widget.v1.example.com]", 1), "p.yaml:4: write the kind"},
	{forPods + label + "  operations: [DELETE]\n", "p.yaml:7: the operations are CREATE and UPDATE"},
	{forPods + label + "  objectSelector: {matchExpressions: [{key: a, operator: Is}]}\n", `p.yaml:7: "Is" is not a valid label selector operator`},
	{forPods + label + "  when: objet.spec.hostNetwork\n", "p.yaml:7: the expression \"objet.spec.hostNetwork\" does not compile: undeclared reference to 'objet'"},
	{forPods + label + "  when: size(object)\n", "p.yaml:7: the expression \"size(object)\" gives a int, and must give a bool"},
	{forPods + label + "  when: variables.rol\n  variables: [{name: role, expression: 'true'}]\n", `p.yaml:7: no variable "rol" is declared before this; did you mean "role"?`},
	{forPods + label + "  variables: [{name: a, expression: variables.a}]\n", `p.yaml:7: no variable "a" is declared before this`},
	{forPods + label + "  when: \"'strict' in settings\"\n", `p.yaml:7: "strict" is not among the file's settings`},
	{forPods + "  - {set: a, remove: b}\n", "p.yaml:6: a mutation has exactly one of"},
	{forPods + "  - set: spec.hostname\n", "p.yaml:6: set needs a value"},
	{forPods + "  - {set: /spec/hostname, value: a}\n", `p.yaml:6: cannot read the path "/spec/hostname"`},
	{forPods + "  - {set: spec.hostnme, value: a}\n", `p.yaml:6: the path does not fit a Pod: PodSpec has no field "hostnme"; did you mean "hostname"?`},
	{forPods + "  - {set: spec.containers.image, value: a}\n", `p.yaml:6: the path does not fit a Pod: "image" follows a list`},
	{forPods + "  - {set: metadata.labels.example.com, value: a}\n", `p.yaml:6: the path does not fit a Pod: "com" follows a single value; write a key that has dots in brackets`},
	{forPods + "  - set: metadata.labels.a\n    value: true\n", "p.yaml:7: the value does not fit a Pod: json: cannot unmarshal bool into Go value of type string"},
	{forPods + "  - append: spec.volumes\n    value: [{name: \"${'a'}\", emptydir: {}}]\n", `p.yaml:7: the value does not fit a Pod: unknown field "[0].emptydir"`},
	{forPods + "  - append: spec.volumes\n    value: {name: a}\n", "p.yaml:7: append takes a list of items"},
	{forPods + "  - {append: spec.hostname, value: [a]}\n", "p.yaml:6: append needs a list"},
	{forPods + "  - set: spec.hostname\n    value: ${HOME}\n", "p.yaml:7: the expression \"HOME\" does not compile"},
	{forPods + "  - set: spec.hostname\n    value: ${object\n", "p.yaml:7: a ${ has no closing brace"},
	{forWidgets + "  - {set: pod.spec.hostname, value: a}\n", "p.yaml:6: a Widget.example.com has no Pod template"},
	{onServices + "  - {remove: status.loadBalancer}\n", `p.yaml:6: a controller needs "subresource: status"`},
	{onServices + "  - {remove: spec.selector}\n  subresource: status\n", "p.yaml:6: a write to the status subresource leaves spec as it is"},
	{onServices + label + "  after: soon\n", "p.yaml:7: controllers[0].after is invalid"},
	{onServices + "  creates: [{kind: Secret}]\n", "p.yaml:6: the object has no apiVersion"},
	{"version: 1\npolicies:\n- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: a}}\n", `p.yaml:3: ValidatingAdmissionPolicy "a": spec.matchConstraints.resourceRules: Required`},
	{forPods + "  - {set: spec.hostname, value: \"" + strings.Repeat("${1}", maxExpressions+1) + "\"}\n", "p.yaml:6: the file has more than the limit of 5000 expressions"},
}

func TestErrorsGiveFileLineAndCause(t *testing.T) {
	for _, fault := range invalidFiles {
		if _, err := Read("p.yaml", strings.NewReader(fault.text)); err == nil || !strings.HasPrefix(err.Error(), fault.want) {
			t.Errorf("got  %v\nwant %s", err, fault.want)
		}
	}
}

func mutate(t *testing.T, file *File, kind schema.GroupVersionKind, object client.Object) error {
	request := &admission.Request{Operation: admission.Create, Kind: kind, Object: object, Namespace: object.GetNamespace()}
	var errs []error
	for _, rule := range file.webhooks {
		errs = append(errs, webhook{rule, nil}.Mutate(t.Context(), request))
	}
	return errors.Join(errs...)
}

var widgetKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}

func widget(t *testing.T, spec string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{apiVersion: example.com/v1, kind: Widget, metadata: {name: web, namespace: shop}, spec: "+spec+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func read(t *testing.T, text string) *File {
	t.Helper()
	file, err := Read("p.yaml", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestMutations(t *testing.T) {
	for _, test := range []struct{ mutation, before, after string }{
		{`{set: spec.a.b, value: 1}`, `{}`, `{a: {b: 1}}`},
		{`{set: "spec[a.b/c]", value: [x]}`, `{a.b/c: 1}`, `{a.b/c: [x]}`},
		{`{set: spec.a.b, value: 1}`, `{a: text}`, `{a: text}`},
		{`{set: spec.a.b, value: 1, when: "false"}`, `{}`, `{}`},
		{`{default: "spec.{a,b}", value: 1}`, `{a: 0}`, `{a: 0, b: 1}`},
		{`{set: "spec.l[*].size", value: "${item.size + 1}"}`, `{l: [{size: 1}, {size: 2}]}`, `{l: [{size: 2}, {size: 3}]}`},
		{`{set: "spec.l[name=b].x", value: 1}`, `{l: [{name: a}, {name: b}]}`, `{l: [{name: a}, {name: b, x: 1}]}`},
		{`{set: "spec.l[1]", value: z}`, `{l: [a, b]}`, `{l: [a, z]}`},
		{`{set: "spec.l[*].x", value: 1}`, `{}`, `{}`},
		{`{append: spec.l, value: [{name: a, x: 2}, {name: b}]}`, `{l: [{name: a}]}`, `{l: [{name: a}, {name: b}]}`},
		{`{prepend: spec.l, value: [a, b, c]}`, `{l: [b]}`, `{l: [a, c, b]}`},
		{`{remove: spec.a.b}`, `{c: 1}`, `{c: 1}`},
		{`{remove: "spec.l[*]", when: "item == 'a'"}`, `{l: [a, b]}`, `{l: [b]}`},
		{`{set: spec.a, value: "${object.metadata.name}-${1 + 1}-$${HOME}-${{'}': 'x'}['}']}"}`, `{}`, `{a: "web-2-${HOME}-x"}`},
		{`{set: spec.a, value: {b: "${object.spec.?absent}", c: "${toJSON(fromJSON('[1]'))}"}}`, `{}`, `{a: {c: "[1]"}}`},
		{`{set: spec.a, value: "${object.spec.?absent}"}`, `{a: 1}`, `{a: 1}`},
	} {
		object := widget(t, test.before)
		if err := mutate(t, read(t, forWidgets+"  - "+test.mutation), widgetKind, object); err != nil {
			t.Errorf("%s: %v", test.mutation, err)
		} else if diff := cmp.Diff(widget(t, test.after), object); diff != "" {
			t.Errorf("%s on %s (-want +got):\n%s", test.mutation, test.before, diff)
		}
	}
}

func podIn(namespace string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}}
}

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

func TestAFaultInARunNamesItsLine(t *testing.T) {
	for value, want := range map[string]string{
		"${object.spec.nodeName}": "ours: p.yaml:7: no such key: nodeName",
		"${object.spec}":          "ours: p.yaml:3: its mutations leave no valid Pod",
		"a${object.spec}":         "ours: p.yaml:7: \"object.spec\" is inside a text",
	} {
		file := read(t, forPods+"  - set: spec.hostname\n    value: "+value)
		if err := mutate(t, file, podKind, podIn("shop")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
		if err := mutate(t, file, podKind, podIn("kube-system")); err != nil {
			t.Errorf("the rule ran in kube-system: %v", err)
		}
	}
}

// FuzzRead checks that Read never panics, whatever the platform file holds. If Read accepts the file, applying its rules to an object must
// not panic either.
func FuzzRead(f *testing.F) {
	for _, fault := range invalidFiles[:len(invalidFiles)-1] {
		f.Add(fault.text)
	}
	shipped, err := filepath.Glob("../../../../harness/platform/shipped/*.yaml")
	if err != nil || len(shipped) == 0 {
		f.Fatalf("found no shipped platforms: %v", err)
	}
	for _, path := range shipped {
		content, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(content))
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Read("p.yaml", strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "p.yaml:") {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		for _, err := range []error{mutate(t, file, podKind, podIn("shop")), mutate(t, file, widgetKind, widget(t, "{a: [1, {b: c}]}"))} {
			if err != nil && !strings.Contains(err.Error(), "p.yaml:") {
				t.Errorf("the error does not name the file: %v", err)
			}
		}
	})
}
