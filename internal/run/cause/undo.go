package cause

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// undoChanges returns a hook for the simulated API server. The hook reverts each given field right after the stage, such as
// defaulting, that changed it.
func undoChanges(fields []judge.ServerEdit) func(trace.Stage) client.Object {
	return func(stage trace.Stage) client.Object {
		if !slices.ContainsFunc(fields, func(f judge.ServerEdit) bool { return f.Stage == stage.Name }) {
			return stage.After
		}
		before, after := fieldpath.Fields(stage.Before), fieldpath.Fields(stage.After)
		var content any = after
		for _, change := range fieldpath.Diff(before, after) {
			if slices.Contains(fields, judge.ServerEditOf(stage.Name, change)) {
				content = restoreField(content, before, change.Path)
			}
		}
		return toObjectLike(stage.After, content.(map[string]any))
	}
}

// restoreField resets a field to its earlier value, and removes any maps that were created only to hold it.
func restoreField(content any, before map[string]any, path fieldpath.Path) any {
	content = fieldpath.With(content, path, fieldpath.Get(before, path))
	for path = path[:len(path)-1]; len(path) > 0 && fieldpath.Get(before, path) == nil; path = path[:len(path)-1] {
		if parent, ok := fieldpath.Get(content, path).(map[string]any); ok && len(parent) == 0 {
			content = fieldpath.With(content, path, nil)
		}
	}
	return content
}

func toObjectLike(like client.Object, content map[string]any) client.Object {
	if _, ok := like.(*unstructured.Unstructured); ok {
		return &unstructured.Unstructured{Object: runtime.DeepCopyJSON(content)}
	}
	object := reflect.New(reflect.TypeOf(like).Elem()).Interface().(client.Object)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, object) != nil {
		// With the API server's change undone, the object no longer fits its Go type, so leave the change in. That is safe: the experiment
		// will still loop, so the change will not be named as the cause.
		return like
	}
	return object
}
