package fieldpath

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	var fields map[string]any
	if err := yaml.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

var diffs = map[string]struct {
	before, after string
	want          []string
	significant   int
}{
	"server-set metadata":        {`{kind: A, metadata: {uid: a, generation: 1}}`, `{kind: B, metadata: {uid: b, generation: 2}}`, nil, 0},
	"the same names deeper down": {`{spec: {kind: A}}`, `{spec: {kind: B}}`, []string{"spec.kind: A > B"}, 1},
	"a new map, by its fields":   {`{}`, `{metadata: {labels: {a/b: x, c: z}}}`, []string{"metadata.labels[a/b]: <nil> > x", "metadata.labels.c: <nil> > z"}, 2},
	"empty against absent":       {`{a: {}, b: [], c: "", d: null}`, `{}`, []string{"a: map[] > <nil>", "b: [] > <nil>", "c:  > <nil>"}, 0},
	"the type of a claim":        {`{spec: {volumeClaimTemplates: [{kind: A, v: 1}]}}`, `{spec: {volumeClaimTemplates: [{v: 1}]}}`, []string{"spec.volumeClaimTemplates[0].kind: A > <nil>"}, 0},
	"zero is not empty":          {`{a: 0, b: false}`, `{}`, []string{"a: 0 > <nil>", "b: false > <nil>"}, 2},
	"items by key":               {`{l: [{name: a, v: 1}]}`, `{l: [{name: a, v: 2}, {name: b}]}`, []string{"l[name=a].v: 1 > 2", "l[name=b]: <nil> > map[name:b]"}, 2},
	"a repeated key gives way":   {`{l: [{name: a, mountPath: /x}, {name: a, mountPath: /y}]}`, `{l: [{name: a, mountPath: /x}]}`, []string{"l[mountPath=/y]: map[mountPath:/y name:a] > <nil>"}, 1},
	"items by position":          {`{l: [{v: 1}, {v: 2}]}`, `{l: [{v: 1}, {v: 3}]}`, []string{"l[1].v: 2 > 3"}, 1},
	"unkeyed items that moved":   {`{l: [{v: 1}, {v: 2}]}`, `{l: [{v: 2}, {v: 1}]}`, []string{"l: [map[v:1] map[v:2]] > [map[v:2] map[v:1]]"}, 1},
	"a list of scalars":          {`{l: [a, b]}`, `{l: [b, a]}`, []string{"l: [a b] > [b a]"}, 1},
}

func TestDiff(t *testing.T) {
	for name, test := range diffs {
		changes := Diff(parse(t, test.before), parse(t, test.after))
		var got []string
		for _, c := range changes {
			got = append(got, fmt.Sprintf("%s: %v > %v", c.Path, c.Old, c.New))
		}
		if !slices.Equal(got, test.want) || len(Significant(changes)) != test.significant {
			t.Errorf("%s: got %q, of which %d significant", name, got, len(Significant(changes)))
		}
	}
}

func TestItemsThatOnlyMoveAreOneChange(t *testing.T) {
	changes := Diff(parse(t, `{l: [{name: a}, {name: b}]}`), parse(t, `{l: [{name: b}, {name: a}]}`))
	if len(changes) != 1 || !changes[0].Reordered || changes[0].Path.String() != "l" {
		t.Errorf("got %+v", changes)
	}
}

func TestWithUndoesADiffAndSharesNoChange(t *testing.T) {
	for name, test := range diffs {
		before, after := parse(t, test.before), parse(t, test.after)
		untouched := runtime.DeepCopyJSON(after)
		var restored any = after
		for _, change := range Diff(before, after) {
			restored = With(restored, change.Path, Get(before, change.Path))
		}
		if left := Significant(Diff(before, restored.(map[string]any))); len(left) > 0 || !reflect.DeepEqual(after, untouched) {
			t.Errorf("%s: %v is left, and the input became %v", name, left, after)
		}
	}
}

func TestWrittenPaths(t *testing.T) {
	volume := Path{{Field: "spec"}, {Field: "volumes"}, {Key: "name", Value: "kube-api-access-x7k2p", InList: true}, {Field: "projected"}}
	if got := volume.Stable(); got != "spec.volumes[name=kube-api-access-*].projected" {
		t.Errorf("Stable is %s", got)
	}
	if got := WithoutItems("a[name=x].b[0].c[d/e]"); got != "a.b.c[d/e]" {
		t.Errorf("WithoutItems is %s", got)
	}
	if !Within("spec.volumes[0]", "spec.volumes") || Within("spec.volumesX", "spec.volumes") || !Overlap("spec", "spec.a") {
		t.Error("Within must end at a step's edge")
	}
}

func TestOnlyTheSameItemsInAnotherOrderAreAReordering(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a=1,b=2", "b=2,a=1"}:         true,
		{"x: on\ny: 2", "y: 2\nx: on"}: true,
		{"12", "21"}:                   false,
		{"listen", "silent"}:           false,
		{"a=1,b=2", "a=1,b=3"}:         false,
	} {
		if got := (Change{Old: pair[0], New: pair[1]}).IsReordering(); got != want {
			t.Errorf("%q to %q: got %t, want %t", pair[0], pair[1], got, want)
		}
	}
}
