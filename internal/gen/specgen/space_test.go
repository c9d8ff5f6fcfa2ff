package specgen

import (
	"encoding/json"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

const (
	workloadCRD  = "testdata/example.com_workloads.yaml"
	workloadSpec = `template: {spec: {containers: [{name: app, image: app}]}}`
	backupCRD    = "testdata/example.com_backups.yaml"
	backupSpec   = `{store: Disk, disk: {}, cluster: main}`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) map[string]any {
	return must(ToJSONValue(json.RawMessage(must(yaml.YAMLToJSON([]byte(text)))))).(map[string]any)
}

func text(value any) string { return string(must(json.Marshal(value))) }

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func definition(path string) *apiextensionsv1.CustomResourceDefinition {
	d := new(apiextensionsv1.CustomResourceDefinition)
	must(0, runtime.DefaultUnstructuredConverter.FromUnstructured(must(manifest.Load(path))[0].Object.Object, d))
	return d
}

// spaceOf returns the set of valid variations of a custom resource that has the given spec. path is the file of its CRD. If
// spec is empty, one with only the required fields is generated.
func spaceOf(path, spec string) *Space {
	schema := must(crd.CompileAll(definition(path)))[0]
	base := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "x", "namespace": "default"}}}
	base.SetGroupVersionKind(schema.Kind)
	if spec != "" {
		base.Object["spec"] = parse(spec)
	} else {
		base.Object["spec"] = (&generator{seeded(1)}).value(New(base, schema, nil, nil).byPath["spec"], 0)
	}
	return New(base, schema, nil, nil)
}

// generated returns the distinct objects from SingleFieldChanges, from EmbeddedFieldChanges, and from random changes. walks is the number
// of sequences of random changes to make.
func generated(s *Space, walks int) (contents []map[string]any) {
	random, known := seeded(2), map[string]bool{}
	add := func(content map[string]any) {
		if key := text(content); content != nil && !known[key] {
			known[key], contents = true, append(contents, content)
		}
	}
	for content := range s.SingleFieldChanges(random) {
		add(content)
	}
	for content := range s.EmbeddedFieldChanges(random) {
		add(content)
	}
	for range walks {
		content := s.base
		for range 1 + random.IntN(4) {
			if changed := s.Change(random, content, false); changed != nil {
				content = changed
			}
		}
		add(content)
	}
	return contents
}

func measuredSpaces() map[string]*Space {
	spaces := map[string]*Space{workloadCRD: spaceOf(workloadCRD, workloadSpec), backupCRD: spaceOf(backupCRD, backupSpec)}
	for _, path := range must(filepath.Glob("../../../scenarios/*/config/crd/bases/*.yaml")) {
		spaces[path] = spaceOf(path, "")
	}
	return spaces
}

// schemaPaths lists every field path in a CRD's schema. It does not use the generator's own list, so that the test notices a field
// which the generator overlooks.
func schemaPaths(prefix string, schema *apiextensionsv1.JSONSchemaProps) (paths []string) {
	for name, field := range schema.Properties {
		paths = append(append(paths, prefix+"."+name), schemaPaths(prefix+"."+name, &field)...)
	}
	if schema.Items != nil {
		paths = append(paths, schemaPaths(prefix, schema.Items.Schema)...)
	}
	if more := schema.AdditionalProperties; more != nil && more.Schema != nil {
		paths = append(paths, schemaPaths(prefix, more.Schema)...)
	}
	return paths
}

func TestObjectsAreValidAndSetEveryField(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	for path, s := range measuredSpaces() {
		t.Run(filepath.Base(path), func(t *testing.T) {
			contents := generated(s, 400)
			valid := 0
			for _, content := range contents {
				object := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(content)}
				unknown, err := s.schema.Prune(object)
				s.schema.Default(object)
				if errs := s.schema.Validate(t.Context(), object, nil); err != nil || len(errs)+len(unknown) > 0 {
					t.Errorf("%s: %v %v %v", text(content), err, errs, unknown)
				} else if s.embeddedTypesValid(content) {
					valid++
				}
			}
			fields := schemaPaths("spec", new(definition(path).Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]))
			unset := slices.DeleteFunc(slices.Clone(fields), func(path string) bool {
				field := s.byPath[path]
				return field != nil && slices.ContainsFunc(contents, func(content map[string]any) bool { return len(field.valuesIn(content)) > 0 })
			})
			t.Logf("%d of %d distinct objects are valid, embedded types included, and they set %d of %d fields", valid, len(contents), len(fields)-len(unset), len(fields))
			if valid*10 < len(contents)*9 || len(unset) > 0 {
				t.Errorf("want 90%% valid and every field set; never set: %q", unset)
			}
		})
	}
}

func TestValuesThatCauseLoopsAreGenerated(t *testing.T) {
	var all strings.Builder
	for _, content := range generated(spaceOf(backupCRD, backupSpec), 0) {
		all.WriteString(text(content["spec"]) + "\n")
	}
	for why, want := range map[string]string{
		"the default itself":                  `"keep":"1h"`,
		"another spelling of the default":     `"keep":"3600s"`,
		"another spelling of a quantity":      `"size":"1024Mi"`,
		"an empty list":                       `"tables":[]`,
		"an empty map":                        `"windows":{}`,
		"an empty string":                     `"user":""`,
		"a zero":                              `"parallel":0`,
		"an int-or-string as text":            `"parallel":"50%"`,
		"a word that only a CEL rule names":   `"codec":"gzip"`,
		"the other member of a CEL union":     `"store":"S3"`,
		"the first multiple past an open end": `"block":4608`,
	} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("%s, %s, is never generated", why, want)
		}
	}
}

func TestUpdatesKeepTransitionRules(t *testing.T) {
	s, random := spaceOf(backupCRD, backupSpec), seeded(3)
	changes := map[bool]int{}
	for i := range 200 {
		update := i%2 == 0
		if content := s.Change(random, s.base, update); content != nil && s.byPath["spec.cluster"].valuesIn(content)[0] != "main" {
			changes[update]++
		}
	}
	if changes[true] > 0 || changes[false] == 0 {
		t.Errorf("an immutable field changed in %d updates and %d creates; want only creates", changes[true], changes[false])
	}
}

func TestRules(t *testing.T) {
	s := spaceOf(workloadCRD, workloadSpec)
	for _, rule := range []Rule{
		{Path: "spec.template.spec.volumes"},
		{Path: "spec.replicas", Generate: func(random *rand.Rand) any { return 100 + random.Int64N(5) }},
		{Path: "spec.template.spec.containers.image", Values: []any{"one", "two"}},
		{Path: "spec.template.spec.containers.args", Values: []any{"--item"}},
	} {
		if has, err := s.AddRule(rule); !has || err != nil {
			t.Fatal(rule.Path, has, err)
		}
	}
	got, random := map[string][]string{}, seeded(4)
	contents := slices.Collect(s.SingleFieldChanges(random))
	for range 300 {
		contents = append(contents, s.Change(random, s.base, false))
	}
	for _, content := range contents {
		for _, field := range s.fieldsWithRules {
			for _, value := range field.valuesIn(content) {
				got[field.name] = slices.Compact(slices.Sorted(slices.Values(append(got[field.name], text(value)))))
			}
		}
	}
	want := map[string][]string{"replicas": {"100", "101", "102", "103", "104"}, "image": {`"app"`, `"one"`, `"two"`}, "args": {`"--item"`}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if _, err := s.AddRule(Rule{Path: "spec.replicas", Values: []any{"3"}}); err == nil {
		t.Error("a string was accepted for an integer")
	}
}

// gadget is a custom resource whose CRD has no schema, so its fields are known only from this Go type.
type gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Nested *struct {
			Every metav1.Duration   `json:"every"`
			Tags  map[string]string `json:"tags,omitempty"`
			Extra any               `json:"extra,omitempty"`
			Next  *link             `json:"next,omitempty"`
		} `json:"nested,omitempty"`
		Probe *corev1.Probe `json:"probe,omitempty"`
	} `json:"spec"`
}

type link struct {
	Next *link `json:"next,omitempty"`
}

func (g *gadget) DeepCopyObject() runtime.Object { return g }

func TestGoTypes(t *testing.T) {
	schemaless := definition(backupCRD)
	schemaless.Spec.Versions[0].Schema.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	object := func(text string) *unstructured.Unstructured { return &unstructured.Unstructured{Object: parse(text)} }
	const start = `{apiVersion: example.com/v1, kind: Backup, metadata: {name: x}, spec: {mode: {depth: 2}}}`
	for name, c := range map[string]struct {
		space *Space
		want  []string
	}{
		"a custom type":  {New(object(start), must(crd.Compile(schemaless, "v1")), reflect.TypeFor[gadget](), nil), []string{"spec.nested.every", "spec.nested.tags", "spec.probe.httpGet.path"}},
		"no type at all": {New(object(start), must(crd.Compile(schemaless, "v1")), nil, nil), []string{"spec.mode.depth"}},
		"a built-in kind": {
			New(object(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: app}]}}}}`), nil, reflect.TypeFor[appsv1.Deployment](), []string{"spec"}),
			[]string{"spec.replicas", "spec.strategy.type", "spec.template.spec.tolerations"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, random := c.space, seeded(5)
			values := map[string][]string{}
			for range 500 {
				content := s.Change(random, s.base, false)
				if content == nil {
					continue
				}
				if s.goType != nil {
					must(0, decodeInto(content, reflect.New(s.goType).Interface()))
				}
				for _, path := range c.want {
					if value := text(s.byPath[path].valuesIn(content)); !slices.Contains(values[path], value) {
						values[path] = append(values[path], value)
					}
				}
			}
			for _, path := range c.want {
				if len(values[path]) < 2 {
					t.Errorf("%s is only ever %v", path, values[path])
				}
			}
		})
	}
	s := New(object(start), must(crd.Compile(schemaless, "v1")), reflect.TypeFor[gadget](), nil)
	if filled, _ := (&generator{seeded(1)}).fillWithGofuzz(s.byPath["spec.nested"]).(map[string]any); filled["every"] == nil {
		t.Errorf("gofuzz made %v", filled)
	}
}

// The test changes an object at random until it meets a condition that stands for a bug. Whichever changes got it there, shrinking must end
// at the same smallest object that still meets the condition.
func TestShrink(t *testing.T) {
	s := spaceOf(backupCRD, backupSpec)
	count := func(path string, content map[string]any) int {
		return len(descend(s.byPath[path].valuesIn(content), ""))
	}
	for want, fails := range map[string]func(map[string]any) bool{
		`{"cluster":"main","disk":{},"store":"Disk","tables":["alpha","beta"]}`: func(c map[string]any) bool { return count("spec.tables", c) > 1 },
		`{"cluster":"main","disk":{},"store":"Disk","windows":{"alpha":{"end":7,"start":0}}}`: func(c map[string]any) bool {
			return slices.ContainsFunc(s.byPath["spec.windows.end"].valuesIn(c), func(end any) bool { return end.(int64) >= 7 })
		},
		// In this case the shrinker must revert the irrelevant fields two at a time. Reverting one alone breaks the CRD's validation
		// rules.
		`{"cluster":"main","codec":"zstd","disk":{},"store":"Disk"}`: func(c map[string]any) bool { return len(s.byPath["spec.codec"].valuesIn(c)) > 0 },
	} {
		for seed := range uint64(3) {
			content, random := s.base, seeded(seed)
			for changes := 0; changes < 12 || !fails(content); changes++ {
				if changed := s.Change(random, content, false); changed != nil {
					content = changed
				}
			}
			for before := ""; before != text(content); {
				before = text(content)
				s.Shrink(content, s.base, func(smaller map[string]any) bool {
					if fails(smaller) {
						content = smaller
					}
					return fails(smaller)
				})
			}
			if got := text(content["spec"]); got != want || !crd.Equal(content["metadata"], s.base["metadata"]) {
				t.Errorf("seed %d: got %s, want the spec %s", seed, text(content), want)
			}
		}
	}
}
