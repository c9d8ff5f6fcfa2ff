package learn

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

const (
	// Heading is the first line of every platform file that this package writes.
	Heading = "# Written by kubesettle learn."
	// AnyNamespace is the setting that makes the learned rules apply in every namespace, not only in
	// those that were observed.
	AnyNamespace = "any-namespace"
)

// file is the YAML structure of a platform file (see docs/platform-files.md). It has only the keys that this package writes.
type file struct {
	Version     int              `yaml:"version"`
	Description string           `yaml:"description"`
	Settings    []string         `yaml:"settings,flow"`
	Objects     []map[string]any `yaml:"objects,omitempty"`
	Webhooks    []rule           `yaml:"webhooks"`
	Controllers []rule           `yaml:"controllers,omitempty"`
}

type rule struct {
	Name       string                `yaml:"name"`
	Kinds      []string              `yaml:"kinds,flow"`
	Operations []admission.Operation `yaml:"operations,flow,omitempty"`
	After      time.Duration         `yaml:"after,omitempty"`
	Reason     string                `yaml:"reason,omitempty"`
	When       string                `yaml:"when,omitempty"`
	Mutations  []mutationSpec        `yaml:"mutations"`

	namespaces []string
}

// mutationSpec is one entry under a rule's "mutations" in a platform file, such as "set: spec.replicas" with its "when" and "value".
type mutationSpec struct {
	verb, target, when string
	value              any
}

func (m mutationSpec) MarshalYAML() (any, error) {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, entry := range [][2]any{{m.verb, m.target}, {"when", m.when}, {"value", m.value}} {
		if entry[1] == nil || entry == [2]any{"when", ""} {
			continue
		}
		var key, value yaml.Node
		if err := cmp.Or(key.Encode(entry[0]), value.Encode(entry[1])); err != nil {
			return nil, err
		}
		putNamesFirst(&value)
		node.Content = append(node.Content, &key, &value)
	}
	return node, nil
}

func putNamesFirst(node *yaml.Node) {
	for i, child := range node.Content {
		if putNamesFirst(child); node.Kind == yaml.MappingNode && i%2 == 0 && child.Value == "name" {
			node.Content = slices.Concat(node.Content[i:i+2], node.Content[:i], node.Content[i+2:])
		}
	}
}

// buildFile builds a platform file from the mutations, with one rule for each webhook or controller and each kind that it changes.
// Mutations share a rule so that all their conditions are tested on the original object, before any of them has changed it.
func buildFile(mutations []*mutation, source string) *file {
	f := &file{Version: 1, Description: "Learned from " + source, Settings: []string{AnyNamespace}}
	type owner struct {
		author, kind string
		byAdmission  bool
	}
	owned, order := slicesx.GroupBy(mutations, func(m *mutation) owner {
		return owner{m.author.name, kindName(m.observations[0].sample), m.operations[0] != ""}
	})
	// If several webhooks append containers, order their rules as those containers are ordered in the stored object.
	place := func(o owner) (last int) {
		for _, m := range owned[o] {
			if m.verb == "append" && strings.HasSuffix(m.path, "containers") {
				last = max(last, m.observations[0].index)
			}
		}
		return last
	}
	slices.SortStableFunc(order, func(a, b owner) int { return cmp.Or(cmp.Compare(a.kind, b.kind), place(a)-place(b)) })
	for _, o := range order {
		r := ruleOf(owned[o])
		if o.byAdmission {
			f.Webhooks = append(f.Webhooks, r)
		} else {
			f.Controllers = append(f.Controllers, r)
		}
	}
	for _, m := range mutations {
		f.addDependencies(m)
	}
	return f
}

func kindName(s *sample) string {
	if isCustom(s.kind) {
		return s.kind.GroupKind().String()
	}
	return s.kind.Kind
}

func ruleOf(mutations []*mutation) rule {
	slices.SortStableFunc(mutations, compareMutations)
	first := mutations[0].observations[0]
	r := rule{Name: oneLine(mutations[0].author.name), Kinds: []string{kindName(first.sample)}}
	for _, m := range mutations {
		r.Operations, r.namespaces = append(r.Operations, m.operations...), append(r.namespaces, m.namespaces...)
	}
	r.Operations = distinct(r.Operations, func(o admission.Operation) admission.Operation { return o })
	r.namespaces = distinct(r.namespaces, func(name string) string { return name })

	conditions := make([][]string, len(mutations))
	for n, m := range mutations {
		if m.namespaces[0] != "" {
			conditions[n] = []string{"(" + celOneOf(first.namespaceExpression(), m.namespaces) + " || '" + AnyNamespace + "' in settings)"}
		}
		if len(m.operations) < len(r.Operations) {
			conditions[n] = append(conditions[n], celOneOf("request.operation", []string{string(m.operations[0])}))
		}
		if m.addsFinalizer() {
			conditions[n] = append(conditions[n], "!has(object.metadata.deletionTimestamp)")
		}
		conditions[n] = append(conditions[n], m.conditions...)
	}
	shared := slicesx.Filter(conditions[0], func(c string) bool {
		return !strings.Contains(c, "item.") && !strings.Contains(c, "item[") && slicesx.All(conditions, func(others []string) bool { return slices.Contains(others, c) })
	})
	r.When = conjunction(shared)
	for n, m := range mutations {
		own := slicesx.Filter(append(conditions[n], m.guard), func(c string) bool { return c != "" && !slices.Contains(shared, c) })
		r.add(mutationSpec{m.verb, m.target, conjunction(own), m.value})
	}
	if first.operation == "" {
		r.Operations, r.Reason = nil, "it keeps "+joinFirstFew(distinct(mutations, func(m *mutation) string { return m.path }))
		r.After = slices.MinFunc(mutations[0].observations, func(a, b observation) int { return cmp.Compare(a.delay, b.delay) }).delay.Truncate(time.Second)
	}
	return r
}

func conjunction(conditions []string) string {
	if len(conditions) == 1 && strings.HasPrefix(conditions[0], "(") {
		return conditions[0][1 : len(conditions[0])-1]
	}
	return strings.Join(conditions, " && ")
}

// add appends a mutation to the rule. If the previous mutation adds items to the same list under the same condition, the two are merged.
func (r *rule) add(m mutationSpec) {
	if n := len(r.Mutations) - 1; n >= 0 && r.Mutations[n].verb == m.verb && r.Mutations[n].target == m.target && r.Mutations[n].when == m.when {
		switch last := &r.Mutations[n]; m.verb {
		case "append":
			last.value = slices.Concat(last.value.([]any), m.value.([]any))
			return
		case "prepend":
			last.value = slices.Concat(m.value.([]any), last.value.([]any))
			return
		}
	}
	r.Mutations = append(r.Mutations, m)
}

func (m *mutation) addsFinalizer() bool {
	return m.path == "metadata.finalizers" && m.observations[0].isItem && m.observations[0].to != nil
}

// addDependencies adds to the file what a mutation needs in order to work in the simulator. If the mutation sets a RuntimeClass or
// PriorityClass, the file gets that class. If it adds a finalizer, the file gets a controller that removes the finalizer on deletion.
func (f *file) addDependencies(m *mutation) {
	first := m.observations[0]
	name, _ := first.to.(string)
	var class map[string]any
	switch leaf := first.path.Leaf(); {
	case name == "" || isCustom(first.kind) && !m.addsFinalizer():
	case m.addsFinalizer():
		f.Controllers = append(f.Controllers, rule{
			Name: oneLine(m.author.name), Kinds: []string{kindName(first.sample)}, Reason: "the object is being deleted", When: "has(object.metadata.deletionTimestamp)",
			Mutations: []mutationSpec{{verb: "remove", target: "metadata.finalizers[*]", when: celOneOf("item", []string{name})}},
		})
	case leaf == "runtimeClassName":
		class = map[string]any{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "learned"}
	case leaf == "priorityClassName" && !strings.HasPrefix(name, "system-"):
		class = map[string]any{"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 0}
		for field, key := range map[string]string{"priority": "value", "preemptionPolicy": "preemptionPolicy"} {
			if value := fieldpath.Get(first.after, pathOf("spec", field)); value != nil {
				class[key] = value
			}
		}
	}
	if class == nil {
		return
	}
	class["metadata"] = map[string]any{"name": name}
	if !slices.ContainsFunc(f.Objects, func(other map[string]any) bool {
		return other["kind"] == class["kind"] && deepEqual(other["metadata"], class["metadata"])
	}) {
		f.Objects = append(f.Objects, class)
	}
}

// summary describes each of the file's rules in one line, for the user to read.
func (f *file) summary() (lines []string) {
	for _, r := range slices.Concat(f.Webhooks, f.Controllers) {
		var operations []string
		for _, operation := range r.Operations {
			operations = append(operations, strings.ToLower(string(operation)))
		}
		when := "after it is stored"
		if len(operations) > 0 {
			when = "on " + strings.Join(operations, " and ")
		}
		where := joinFirstFew(r.namespaces)
		if where != "" {
			where = " in " + where
		}
		lines = append(lines, oneLine(fmt.Sprintf("%s changes %s%s, %s: %s", r.Name, r.Kinds[0], where, when, joinFirstFew(distinct(r.Mutations, func(m mutationSpec) string { return m.target })))))
	}
	return lines
}

func (f *file) encode(gaps []string) ([]byte, error) {
	text := bytes.NewBufferString(Heading + "\n")
	if len(gaps) > 0 {
		text.WriteString("#\n# Not learned, or assumed:\n# - " + strings.Join(gaps, "\n# - ") + "\n")
	}
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := cmp.Or(encoder.Encode(f), encoder.Close())
	return text.Bytes(), err
}
