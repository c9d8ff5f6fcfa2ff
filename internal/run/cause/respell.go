package cause

import (
	"context"
	"reflect"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// respeller is an admission plugin that tests whether a loop is caused by two fields that spell one value differently, such as "1.5Gi" and
// "1536Mi". The scenario is rerun with this plugin, which rewrites one field to match the other, even in a status. If the loop then stops,
// the spelling was the cause.
type respeller []judge.Spelling

func (respeller) Name() string { return "the search for the cause" }

func (spellings respeller) Mutate(_ context.Context, request *admission.Request) error {
	for _, spelling := range spellings {
		field, to := spelling.Rewrite()
		if request.Object == nil || request.Kind.GroupKind() != field.Key.Kind {
			continue
		}
		if content := fieldpath.Fields(request.Object); fieldpath.Get(content, field.Path) == field.Value {
			respelled := toObjectLike(request.Object, fieldpath.With(content, field.Path, to).(map[string]any))
			reflect.ValueOf(request.Object).Elem().Set(reflect.ValueOf(respelled).Elem())
		}
	}
	return nil
}
