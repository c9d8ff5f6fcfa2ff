// Package admissiontest runs admission cases, written in YAML, against the
// simulator and against a real kube-apiserver, so that one set of expected
// answers holds for both.
package admissiontest

import (
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// suite is one file of cases.
type suite struct {
	// Shared objects, such as CRDs, are created once.
	Shared []*unstructured.Unstructured
	Cases  []testCase
}

// testCase is one write and its expected outcome. Each case has a namespace of its own, with a default ServiceAccount, and "$NS"
// stands for that namespace's name.
type testCase struct {
	Name string
	// Given objects are created before the write, in order and with their status. An object with a deletionTimestamp is then
	// deleted.
	Given []*unstructured.Unstructured
	// Static holds admission policies. The simulator gets them in its options at start-up, and a real server gets them as created
	// objects.
	Static []*unstructured.Unstructured

	// Create, Patch or Delete is the write under test; exactly one is set. Patch is a merge patch.
	Create, Patch, Delete *unstructured.Unstructured
	Subresource           string
	DryRun                bool

	// Want holds the fields that the resulting object must have. A field set to null must be absent. A list must have as many items as it has
	// here. In a string, "*" matches any text without a slash.
	Want map[string]any
	// Error is the expected refusal, as "code reason: message", or empty if the write must succeed.
	Error    string
	Warnings []string
}

func load(t *testing.T, file string) suite {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	// Convert to JSON first, since strict YAML decoding would refuse a key that overrides one merged in with "<<".
	if content, err = yaml.YAMLToJSON(content); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	var s struct {
		suite
		// Anchors is ignored. It gives a test file a place to define YAML anchors that its cases share.
		Anchors any
	}
	if err := yaml.UnmarshalStrict(content, &s); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	if len(s.Cases) == 0 {
		t.Fatalf("%s has no cases", file)
	}
	return s.suite
}

// inNamespace returns a copy of the case with "$NS" replaced by the namespace.
func (c testCase) inNamespace(t *testing.T, namespace string) (placed testCase) {
	content, err := yaml.Marshal(c)
	if err == nil {
		err = yaml.Unmarshal([]byte(strings.ReplaceAll(string(content), "$NS", namespace)), &placed)
	}
	if err != nil {
		t.Fatal(err)
	}
	return placed
}

// mismatches lists where got departs from want.
func mismatches(at string, want, got any) (found []string) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			found = append(found, mismatches(at+"."+name, value, fields[name])...)
		}
		return found
	case []any:
		if items, _ := got.([]any); len(items) == len(want) {
			for i := range want {
				found = append(found, mismatches(fmt.Sprintf("%s[%d]", at, i), want[i], items[i])...)
			}
			return found
		}
	case string:
		text, isText := got.(string)
		if matches, _ := path.Match(want, text); isText && (matches || want == text) {
			return nil
		}
	case float64:
		if number, ok := got.(int64); ok && float64(number) == want {
			return nil
		}
	default:
		if want == got {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %#v, want %#v", at, got, want)}
}
