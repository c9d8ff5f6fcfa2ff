package envtest

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// stages works out which stage of the real API server, such as defaulting or an admission plugin, made each change to the object in a
// request. The real server does not say, so the stages' names come from running the same request in the simulator. The field values still
// come from the real server. The argument result is the object in the response, or nil if the request was refused.
func (f *pendingWrite) stages(result client.Object) []trace.Stage {
	w := f.record
	// Skip the writes that Kubernetes' own controllers make to a subresource, such as status. No report shows how the API server changed
	// those writes.
	if w.Asked == nil || w.Subresource != "" && w.Actor.Role == trace.Stock {
		return nil
	}
	predicted, reached := predictions(w.Stages), w.Asked
	var stages []trace.Stage
	if seen, plugins := f.admissionLog.changes(); len(plugins) > 0 && w.Subresource != "scale" {
		stages = append(splitByStage(reached, seen, predicted, trace.StageDefaulting), plugins...)
		reached = plugins[len(plugins)-1].After
	}
	if result == nil {
		return stages
	}
	fallbackName := trace.StageRules
	if kind, _ := f.plane.shadow.StoredKind(w.Key.Kind); kind.Storage.GroupVersion() != f.call.Resource.GroupVersion() {
		fallbackName = trace.StageConversion
	}
	return append(stages, splitByStage(reached, result, predicted, fallbackName)...)
}

// prediction is the name of an API server stage, such as defaulting, and the field paths that the stage changed when the simulator
// ran the request.
type prediction struct {
	name  string
	paths []string
}

func predictions(stages []trace.Stage) []prediction {
	predicted := make([]prediction, len(stages))
	for i, stage := range stages {
		predicted[i].name = stage.Name
		for _, c := range fieldpath.Diff(fieldpath.Fields(stage.Before), fieldpath.Fields(stage.After)) {
			predicted[i].paths = append(predicted[i].paths, c.Path.Stable())
		}
	}
	return predicted
}

// stageIndexFor returns the index of the first API server stage that changed the field path, or len(predicted) if none did. If there is
// no exact match, it ignores which list item the path names: a change to one container's image then matches any container's image.
func stageIndexFor(path string, predicted []prediction) int {
	for _, form := range []func(string) string{func(path string) string { return path }, fieldpath.WithoutItems} {
		for i, stage := range predicted {
			if slices.ContainsFunc(stage.paths, func(changedPath string) bool { return fieldpath.Overlap(form(changedPath), form(path)) }) {
				return i
			}
		}
	}
	return len(predicted)
}

// splitByStage assigns each difference between two objects to a stage of the API server, such as defaulting. The real server does not name
// its stages, so a changed field goes to the stage that changed the same field in the simulator. If the simulator did not change the field,
// it goes to a last stage named fallbackName.
func splitByStage(from, to client.Object, predicted []prediction, fallbackName string) []trace.Stage {
	content := fieldpath.Fields(from)
	changesByStage := make([][]fieldpath.Change, len(predicted)+1)
	for _, c := range fieldpath.Diff(content, fieldpath.Fields(to)) {
		stageIndex := stageIndexFor(c.Path.Stable(), predicted)
		changesByStage[stageIndex] = append(changesByStage[stageIndex], c)
	}
	names := append(slices.Clip(predicted), prediction{name: fallbackName})
	var stages []trace.Stage
	for i, changes := range changesByStage {
		if len(changes) == 0 {
			continue
		}
		content = withChanges(content, changes)
		next := &unstructured.Unstructured{Object: content}
		stages, from = append(stages, trace.Stage{Name: names[i].name, Before: from, After: next}), next
	}
	if len(stages) > 0 {
		stages[len(stages)-1].After = to
	}
	return stages
}

// withChanges returns a copy of content with the changes applied. It skips changes that only reorder a list.
func withChanges(content map[string]any, changes []fieldpath.Change) map[string]any {
	for _, c := range changes {
		if !c.Reordered {
			content, _ = fieldpath.With(content, c.Path, c.New).(map[string]any)
		}
	}
	return content
}
