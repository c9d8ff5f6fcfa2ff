package fuzz

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// inputsOf collects the scenario's objects and the credentials in them. When a failing case is saved, each credential is replaced with
// a reference to these objects, so that no secret is written to the file.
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
