package validation

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This test checks only that every kind's rules run. The tests in conformance/ compare their errors with a real
// kube-apiserver's.

func TestEveryKindRefusesAnEmptyObject(t *testing.T) {
	for goType := range rulesByType {
		empty := reflect.New(goType.Elem()).Interface().(client.Object)
		if len(Create(empty)) == 0 {
			t.Errorf("an empty %s can be created", goType)
		}
		for _, subresource := range []string{"", "status", "resize", "ephemeralcontainers", "finalize"} {
			if len(Update(empty, empty, subresource)) == 0 {
				t.Errorf("a %s with no resourceVersion can be written through %q", goType, subresource)
			}
		}
	}
}

func TestIndexes(t *testing.T) {
	for list, valid := range map[string]bool{"": true, "0": true, "0,2-4": true, "5": false, "2,1": false, "1-1": false, "a": false} {
		var errs field.ErrorList
		fieldValidator{field.NewPath("indexes"), &errs}.indexes(list, 5)
		if (len(errs) == 0) != valid {
			t.Errorf("%q of 5 completions: faults are %v", list, errs)
		}
	}
}
