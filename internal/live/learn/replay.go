package learn

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/platform/platformfile"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// replay tests the learned platform file. It loads the file, passes each sampled object through the file's webhooks, and adds a note for
// the user wherever the result differs from what the real cluster stored.
func (l *learner) replay(f *file, mutations []*mutation) error {
	text, err := f.encode(nil)
	if err != nil {
		return err
	}
	compiled, err := platformfile.Read("the learned file", bytes.NewReader(text))
	if err != nil {
		return fmt.Errorf("%s; learn from fewer namespaces or objects", l.secrets.Scrub(err.Error()))
	}
	plugins := compiled.Parts("", nil).Plugins
	byKind, _ := slicesx.GroupBy(mutations, func(m *mutation) schema.GroupVersionKind { return m.observations[0].kind })
	for _, s := range l.samples {
		if s.isVariation || s.operation == "" || len(byKind[s.kind]) == 0 {
			continue
		}
		replayed, err := s.applyPlugins(plugins)
		if err != nil {
			return fmt.Errorf("the learned file fails on %s: %s", s, l.secrets.Scrub(err.Error()))
		}
		for _, c := range fieldpath.Significant(fieldpath.Diff(replayed, s.after)) {
			path := c.Path.String()
			if unlearnableFields[c.Path.Leaf()] == "" && !slices.ContainsFunc(byKind[s.kind], func(m *mutation) bool { return m.mayDifferAt(s, path) }) {
				l.noteGap(path+" of "+s.kind.Kind, "the file does not always give what the cluster gave")
			}
		}
	}
	return nil
}

// applyPlugins runs the admission plugins on the object that was sent to the real cluster, and returns the result. Generated fields such
// as uid are removed, so that the result can be compared with what the real cluster returned (s.after).
func (s *sample) applyPlugins(plugins []admission.Plugin) (map[string]any, error) {
	object, err := decode(s.admitted)
	if err != nil {
		return nil, err
	}
	request := &admission.Request{Operation: s.operation, Kind: s.kind, Namespace: s.namespace, Name: s.name, Object: object}
	for _, plugin := range plugins {
		if err := plugin.(admission.Mutator).Mutate(context.Background(), request); err != nil {
			return nil, err
		}
		builtin.Default(object)
	}
	if s.kind.GroupKind() == podKind && s.operation == admission.Create {
		_ = builtin.PrepareCreate(object, nil) // PrepareCreate never fails for a Pod
	}
	before, err := decode(s.admitted)
	if err != nil {
		return nil, err
	}
	_, after := withoutStock(before, object, s.operation)
	return after, nil
}

// mayDifferAt reports whether the learned rule m is expected to write a different value at path than the real cluster wrote. That happens
// with a random value or a timestamp. It also happens with a value built from the object's name or namespace, if the object was sent to the
// cluster under a different one.
func (m *mutation) mayDifferAt(s *sample, path string) bool {
	differs := m.inexact || s.wasRenamedOrMoved() && strings.Contains(toJSON(m.value), "${request.")
	return differs && fieldpath.Overlap(fieldpath.WithoutItems(path), strings.ReplaceAll(fieldpath.WithoutItems(m.path), "[*]", ""))
}
