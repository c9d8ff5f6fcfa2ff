package store

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
)

func TestHistoryIsBoundedInBytes(t *testing.T) {
	for name, object := range map[string]client.Object{
		"one long text":   &corev1.ConfigMap{Data: map[string]string{"k": strings.Repeat("x", 1<<20)}},
		"many small maps": &unstructured.Unstructured{Object: map[string]any{"spec": slices.Repeat([]any{map[string]any{"a": true}}, 3000)}},
	} {
		s := New()
		for revision := range uint64(200) {
			s.Put(&Entry{Object: object, Revision: revision + 1})
		}
		_, old := s.ChangesSince(trace.Key{}.Kind, 150)
		if recent, _ := s.ChangesSince(trace.Key{}.Kind, 190); old || len(recent) != 10 {
			t.Errorf("%s: it keeps %d revisions of a megabyte each", name, len(s.history.changes))
		}
	}
}
