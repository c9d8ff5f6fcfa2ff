package apiserver

import (
	"context"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/trace"
)

func withWidgets(t testing.TB, options Options) *fixture {
	f := newFixture(t, options)
	f.create(parseDefinition(widgetDefinition))
	return f
}

func stageNames(w *trace.Write) string {
	var names []string
	for _, stage := range w.Stages {
		names = append(names, stage.Name)
	}
	return strings.Join(names, ", ")
}

func TestCustomResourceLifecycle(t *testing.T) {
	f := withWidgets(t, Options{})
	contains(t, f.expect(200, "GET", definitions+"/widgets.example.com", "").at("status.conditions"), "InitialNamesAccepted")
	contains(t, f.expect(200, "GET", "/apis/example.com/v1", "").text, "widgets/scale")

	created := f.expect(201, "POST", widgets, widget("a", "{color: red, extra: 1}"))
	equal(t, "spec", created.at("spec"), `{"color":"red","size":1}`)
	equal(t, "stages", stageNames(f.lastWrite()), "schema pruning, schema defaulting")
	contains(t, created.header.Get("Warning"), `unknown field \"spec.extra\"`)

	same := f.expect(200, "PUT", widgets+"/a", created.text)
	equal(t, "resourceVersion after a no-op", same.GetResourceVersion(), created.GetResourceVersion())

	status := f.expect(200, "PATCH", widgets+"/a/status", "{spec: {size: 5}, status: {size: 2}}", mergePatchType)
	equal(t, "sizes and generation", status.at("spec.size")+status.at("status.size")+status.at("metadata.generation"), "121")
	spec := f.expect(200, "PATCH", widgets+"/a", "{spec: {size: 5}, status: {size: 9}}", mergePatchType)
	equal(t, "sizes and generation", spec.at("spec.size")+spec.at("status.size")+spec.at("metadata.generation"), "522")

	equal(t, "scale", f.expect(200, "PATCH", widgets+"/a/scale", "{spec: {replicas: 7}}", mergePatchType).at("spec.replicas"), "7")
	equal(t, "size", f.expect(200, "GET", widgets+"/a", "").at("spec.size"), "7")
	contains(t, f.expect(200, "GET", widgets+"?fieldSelector=spec.color=red", "").text, `"name":"a"`)
	equal(t, "blue widgets", f.expect(200, "GET", widgets+"?fieldSelector=spec.color=blue", "").at("items"), "[]")
	contains(t, f.expect(200, "GET", widgets, "", "", "application/json;as=Table;v=v1;g=meta.k8s.io").text, `"cells":["a","red"]`)
}

func TestCustomResourceRefusals(t *testing.T) {
	f := withWidgets(t, Options{})
	f.expect(201, "POST", widgets, widget("a", "{}"))
	for _, test := range []struct {
		name, method, path, body, media string
		code                            int
		says                            string
	}{
		{"CEL", "POST", "", widget("b", "{size: 11}"), "", 422, "too big"},
		{"type", "POST", "", widget("b", "{size: x}"), "", 422, "spec.size"},
		{"set", "POST", "", widget("b", "{tags: [x, x]}"), "", 422, "Duplicate value"},
		{"name", "POST", "", widget("B_", "{}"), "", 422, "metadata.name"},
		{"strict", "POST", "?fieldValidation=Strict", widget("b", "{extra: 1}"), "", 400, "spec.extra"},
		{"no resourceVersion", "PUT", "/a", widget("a", "{}"), "", 422, "must be specified for an update"},
		{"strategic merge", "PATCH", "/a", "{}", strategicPatchType, 415, "accepted media types"},
		{"scale past a rule", "PATCH", "/a/scale", "{spec: {replicas: 11}}", mergePatchType, 422, "too big"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := f.do(test.method, widgets+test.path, test.body, test.media)
			equal(t, "status", got.code, test.code)
			contains(t, got.text, test.says)
			equal(t, "recorded status", int(f.lastWrite().Refusal.Code), test.code)
		})
	}
}

func TestCustomResourceApply(t *testing.T) {
	f := withWidgets(t, Options{})
	first := f.expect(201, "PATCH", widgets+"/a?fieldManager=one", widget("a", "{color: red, tags: [p]}"), applyPatchType)
	again := f.expect(200, "PATCH", widgets+"/a?fieldManager=one", widget("a", "{color: red, tags: [p]}"), applyPatchType)
	equal(t, "resourceVersion", again.GetResourceVersion(), first.GetResourceVersion())
	equal(t, "tags", f.expect(200, "PATCH", widgets+"/a?fieldManager=two", widget("a", "{tags: [q]}"), applyPatchType).at("spec.tags"), `["p","q"]`)
	contains(t, f.expect(409, "PATCH", widgets+"/a?fieldManager=two", widget("a", "{color: blue}"), applyPatchType).text, ".spec.color")
}

func TestChangedDefinitionDefaultsOnRead(t *testing.T) {
	f := withWidgets(t, Options{})
	f.expect(201, "POST", widgets, widget("a", "{}"))
	f.expect(200, "PATCH", definitions+"/widgets.example.com",
		`[{op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/color/default, value: grey}]`, jsonPatchType)
	equal(t, "color", f.expect(200, "GET", widgets+"/a", "").at("spec.color"), "grey")
}

func TestConversion(t *testing.T) {
	const v2 = "/apis/example.com/v2/namespaces/default/widgets"
	body := "{apiVersion: example.com/v2, kind: Widget, metadata: {name: a}, spec: {size: 2, shade: red}}"

	t.Run("None loses what the storage version lacks", func(t *testing.T) {
		f := withWidgets(t, Options{})
		equal(t, "spec", f.expect(201, "POST", v2, body).at("spec"), `{"size":2}`)
		equal(t, "stages", stageNames(f.lastWrite()), trace.StageConversion)
		equal(t, "traced version", f.lastWrite().After.GetObjectKind().GroupVersionKind().Version, "v2")
	})

	t.Run("a webhook carries it over", func(t *testing.T) {
		rename := func(_ context.Context, _ *apiextensionsv1.CustomResourceDefinition, object *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error) {
			spec, _ := object.Object["spec"].(map[string]any)
			if spec != nil {
				spec["color"], spec["shade"] = spec["shade"], spec["color"]
			}
			object.SetAPIVersion(to.String())
			return object, nil
		}
		f := newFixture(t, Options{Convert: rename})
		f.create(parseDefinition(widgetDefinition + `
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: hook}}}}`))
		equal(t, "shade", f.expect(201, "POST", v2, body).at("spec.shade"), "red")
		equal(t, "stages", stageNames(f.lastWrite()), "")
		equal(t, "color", f.expect(200, "GET", widgets+"/a", "").at("spec.color"), "red")
	})
}

func TestDefinitionDeletionWaitsForFinalizers(t *testing.T) {
	f := withWidgets(t, Options{})
	f.expect(201, "POST", widgets, widget("free", "{}"))
	f.expect(201, "POST", widgets, widget("held, finalizers: [example.com/hold]", "{}"))
	f.expect(200, "DELETE", definitions+"/widgets.example.com", "")
	f.expect(404, "GET", widgets+"/free", "")
	contains(t, f.expect(403, "POST", widgets, widget("late", "{}")).text, "terminating")
	f.expect(200, "PATCH", widgets+"/held", "{metadata: {finalizers: null}}", mergePatchType)
	f.expect(404, "GET", definitions+"/widgets.example.com", "")
	f.expect(404, "GET", widgets, "")
}

func TestBadDefinitions(t *testing.T) {
	f := withWidgets(t, Options{})
	badRule := strings.NewReplacer("self.size", "self.absent", "idget", "adget").Replace(widgetDefinition)
	contains(t, f.expect(422, "POST", definitions, badRule).text, "x-kubernetes-validations[0].rule")

	sameKind := strings.ReplaceAll(widgetDefinition, "widgets", "others")
	f.expect(201, "POST", definitions, sameKind)
	contains(t, f.expect(200, "GET", definitions+"/others.example.com", "").text, "KindConflict")
	f.expect(404, "GET", "/apis/example.com/v1/others", "")
	f.expect(200, "DELETE", definitions+"/others.example.com", "")
	f.expect(200, "GET", widgets, "")
}
