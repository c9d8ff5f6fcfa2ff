package fuzz

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
)

// Go's fuzzer mutates the bytes, so coverage can guide it only if similar bytes decode to similar cases.
func TestASmallChangeToTheBytesIsASmallChangeToTheCase(t *testing.T) {
	s, _ := newSettings(nil)
	w, err := loadScenario(harness.Scenario{
		CRDs: []string{"testdata/sites.yaml"},
		Objects: []client.Object{&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1", "kind": "Site", "metadata": map[string]any{"name": "docs"}, "spec": map[string]any{},
		}}},
		Candidates: []harness.Candidate{harness.Func("idle", func(context.Context, *rest.Config) error { return nil })},
	}, s)
	if err != nil {
		t.Fatal(err)
	}
	m, random := newMutator(w, dimensions), rand.New(rand.NewPCG(1, 1))
	var lines, lost int
	for range 100 {
		input := make([]byte, 40)
		for i := range input {
			input[i] = byte(random.Uint32())
		}
		i, b := random.IntN(len(input)), []byte{byte(random.Uint32())}
		changed := slices.Concat(input[:i], b[:random.IntN(2)], input[i+random.IntN(2):])
		before, after := m.decode(input), m.decode(changed)
		if !m.isValid(before) || before.String() != m.decode(input).String() {
			t.Fatalf("%x gives an invalid case, or two:\n%s", input, before)
		}
		kept := strings.Split(after.String(), "\n")
		for line := range strings.SplitSeq(before.String(), "\n") {
			if lines++; !slices.Contains(kept, line) {
				lost++
			}
		}
	}
	if lost*10 > lines {
		t.Errorf("changing one byte in 40 loses %d of %d lines; want at most a tenth", lost, lines)
	}
}
