package fuzz

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// inputsOf collects the scenario's objects. A saved case refers to a credential in these objects instead of
// copying it into the file.
func inputsOf(plan *engine.Plan, editable []*editableObject) casefile.Inputs {
	inputs := casefile.Inputs{Objects: map[casefile.Ref]*unstructured.Unstructured{}, Secrets: new(redact.Secrets)}
	var objects []client.Object
	for _, o := range plan.Objects {
		objects = append(objects, o.Unstructured)
	}
	inputs.Secrets.Learn(objects...)
	for _, s := range editable {
		inputs.Objects[s.ref] = s.Unstructured
	}
	return inputs
}
