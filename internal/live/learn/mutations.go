package learn

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// mutation is one learned edit, such as "append this container", that goes into the platform file. observations holds the writes in which
// the real cluster made that edit.
type mutation struct {
	changeKey
	observations []observation

	verb, target string
	value        any
	// guard is a CEL condition that the field's old value must meet for the mutation to apply. The function "applies" tests the same
	// condition in Go. It also tests what the mutation's verb requires: "default", for example, requires the field to be absent.
	guard   string
	applies func(observation) bool
	// inexact is true if value cannot equal what the real cluster wrote, because it is random, a timestamp or a redacted credential.
	inexact bool

	author     author
	namespaces []string
	operations []admission.Operation
	conditions []string
}

func (m *mutation) String() string {
	if first := m.observations[0]; first.isItem && keyField([]any{first.item()}) != "" {
		return m.path + "[" + m.item + "] of " + first.kind.Kind
	}
	return m.path + " of " + m.observations[0].kind.Kind
}

// mutationsOf returns the edits that reproduce what the cluster did to the samples, which must all be of one kind.
func (l *learner) mutationsOf(samples []*sample) (mutations []*mutation) {
	var all []observation
	for _, s := range samples {
		for _, c := range changesOf(nil, s.before, s.after) {
			i := observation{sample: s, change: c}
			if at := c.wildcardIndex(); at >= 0 {
				i.container = c.path[at].Value
			}
			learnArguments(l.secrets, c.from)
			learnArguments(l.secrets, c.to)
			if _, isText := c.to.(string); isText && c.isItem {
				learnArguments(l.secrets, fieldpath.Get(s.after, c.path))
			}
			all = append(all, i)
		}
	}
	byKey, order := slicesx.GroupBy(all, func(i observation) changeKey { return i.changeKeyIn(i.sample) })
	for _, place := range order {
		changed := byKey[place]
		var others []observation
		for _, s := range samples {
			others = append(others, unchangedObservations(s, changed[0].change, place)...)
		}
		for _, m := range l.deriveMutations(place, changed) {
			if l.isLearnable(m) && l.addConditions(m, slices.Concat(others, changed)) {
				mutations = append(mutations, m)
			}
		}
	}
	return mutations
}

// deriveMutations returns the mutations that reproduce the changes seen in one field or list item.
func (l *learner) deriveMutations(place changeKey, changed []observation) (mutations []*mutation) {
	isAbsent := func(i observation) bool { return i.from == nil }
	removed := slicesx.Filter(changed, func(i observation) bool { return i.to == nil })
	if len(removed) > 0 {
		mutations = append(mutations, l.removalMutation(place, removed))
	}
	changed = slicesx.Filter(changed, func(i observation) bool { return i.to != nil })
	if len(changed) == 0 {
		return mutations
	}
	g := newTemplateFinder(l.secrets, changed)
	if _, ok := g.template(changed); ok && (g.random || g.timestamp) && !slicesx.All(changed, isAbsent) {
		return append(mutations, l.assignmentMutations(place, g, "set", changed, func(observation) bool { return true })...)
	}
	rewritten, replaced := splitImages(slicesx.Filter(changed, func(i observation) bool { return i.from != nil }))
	mutations = append(mutations, imageRewrites(place, rewritten)...)
	for _, m := range l.assignmentMutations(place, g, "set", replaced, nil) {
		l.addGuard(m)
		mutations = append(mutations, m)
	}
	verb := "default"
	if changed[0].isItem {
		verb = "append"
	}
	return append(mutations, l.assignmentMutations(place, g, verb, slicesx.Filter(changed, isAbsent), isAbsent)...)
}

func (l *learner) removalMutation(place changeKey, removed []observation) *mutation {
	m := &mutation{changeKey: place, observations: removed, verb: "remove", target: place.path, applies: func(i observation) bool { return i.from != nil }}
	if first := removed[0]; first.isItem {
		if key := keyField([]any{first.from}); key != "" {
			m.target += "[" + key + "=" + itemKeys([]any{first.from}, key)[0] + "]"
		} else {
			m.target, m.guard = m.target+"[*]", "toJSON(item) == "+celQuote(toJSON(first.from))
		}
	}
	return m
}

// assignmentMutations returns the mutations that give a field or list item the values that the cluster gave it. Values that fit one
// template, such as "${request.name}-tls", share a mutation.
func (l *learner) assignmentMutations(place changeKey, g *templateFinder, verb string, observations []observation, applies func(observation) bool) (mutations []*mutation) {
	const maxVariants = 12
	if len(observations) == 0 {
		return nil
	}
	variants := [][]observation{observations}
	if _, ok := g.template(observations); !ok {
		variants = nil
		for _, i := range observations {
			at := slices.IndexFunc(variants, func(variant []observation) bool {
				_, ok := g.template(append([]observation{i}, firstAndLastFew(variant)...))
				return ok
			})
			switch {
			case at >= 0:
				variants[at] = append([]observation{i}, variants[at]...)
			case len(variants) < maxVariants:
				variants = append(variants, []observation{i})
			case !i.isVariation:
				l.noteGap((&mutation{changeKey: place, observations: observations}).String(), "it takes more than %d values, of which the rest are left out", maxVariants)
			}
		}
	}
	for _, variant := range variants {
		m := &mutation{changeKey: place, observations: variant, verb: verb, target: place.path, applies: applies}
		// Look for one template, such as "${request.name}-tls", that yields every value in this group. If none does, use a template for the
		// first value alone. The user is told of the mismatch later, when learner.replay tests the learned file.
		var ok bool
		if m.value, ok = g.template(variant); !ok {
			m.value, _ = g.template(variant[:1])
		}
		m.inexact = g.random || g.timestamp || g.redacted
		if g.random {
			l.noteGap(m.String(), "its value differs from one write to the next, so a random one stands for it")
		}
		if g.redacted {
			l.noteGap(m.String(), "it is or holds a credential, so a placeholder stands for that")
		}
		if first := variant[0]; first.isItem {
			m.value = []any{withoutDefaults(m.value, first.after, appendStep(first.path, fieldpath.Step{InList: true, Index: first.index}))}
			if slices.ContainsFunc(variant, func(i observation) bool { return i.prepended }) {
				m.verb = "prepend"
			}
		}
		mutations = append(mutations, m)
	}
	return mutations
}

// firstAndLastFew returns the first four and the last four observations. Comparing a new value with only these, and not with the whole
// list, avoids quadratic time.
func firstAndLastFew(observations []observation) []observation {
	const each = 4
	if len(observations) <= 2*each {
		return observations
	}
	return slices.Concat(observations[:each], observations[len(observations)-each:])
}

// addGuard makes a mutation that overwrites a field apply only to the old values that the cluster was seen to overwrite. If there were
// three or more such values, or one was a credential, the mutation overwrites any value.
func (l *learner) addGuard(m *mutation) {
	const many = 3
	first := m.observations[0]
	_, areTexts := first.from.(string)
	textOf := func(i observation) string {
		if text, ok := i.from.(string); ok && areTexts {
			return text
		}
		return toJSON(i.from)
	}
	replaced := distinct(m.observations, textOf)
	isHidden := func(i observation) bool {
		wasSentHidden := i.from == secretPlaceholder || strings.Contains(toJSON(i.from), placeholder)
		return wasSentHidden || !deepEqual(i.from, withoutSecrets(l.secrets, i.kind.GroupKind(), i.path, i.from))
	}
	expression := valueExpression(first.path)
	if len(replaced) >= many || slices.ContainsFunc(m.observations, isHidden) {
		m.guard, m.applies = expression+" != ''", func(i observation) bool { return i.from != nil && (i.changed() || !deepEqual(i.from, first.to)) }
		return
	}
	if !areTexts {
		expression = "toJSON(" + expression + ")"
	}
	m.guard, m.applies = celOneOf(expression, replaced), func(i observation) bool { return i.from != nil && slices.Contains(replaced, textOf(i)) }
}

// imageFolder returns an image reference up to its last slash, such as "quay.io/team/" for "quay.io/team/db:2".
func imageFolder(image any) string {
	text, _ := image.(string)
	return text[:strings.LastIndex(text, "/")+1]
}

// splitImages separates the changes that only replace an image's registry or folder, as from quay.io/db:2 to mirror.example/db:2, from
// all other changes.
func splitImages(replaced []observation) (moved, others []observation) {
	for _, i := range replaced {
		from, _ := i.from.(string)
		to, _ := i.to.(string)
		if i.path.Leaf() == "image" && from != "" && from[len(imageFolder(from)):] == to[len(imageFolder(to)):] {
			moved = append(moved, i)
		} else {
			others = append(others, i)
		}
	}
	return moved, others
}

// imageRewrites returns a mutation for each observed change of image prefix, such as from "quay.io/" to "mirror.example/". The mutation
// replaces only the prefix, so it also applies to other images and tags.
func imageRewrites(place changeKey, moved []observation) (mutations []*mutation) {
	moves, order := slicesx.GroupBy(moved, func(i observation) [2]string { return [2]string{imageFolder(i.from), imageFolder(i.to)} })
	for _, move := range order {
		from, to, image := move[0], move[1], valueExpression(moves[move][0].path)
		if strings.HasSuffix(place.path, "[*].image") {
			image = "item.image"
		}
		rest := image
		if from != "" {
			rest += ".substring(" + strconv.Itoa(len([]rune(from))) + ")"
		}
		mutations = append(mutations, &mutation{
			changeKey: place, observations: moves[move], verb: "set", target: place.path, value: escapeTemplate(to) + "${" + rest + "}",
			guard:   image + ".matches(" + celQuote("^"+strings.ReplaceAll(regexp.QuoteMeta(from), `\.`, "[.]")+"[^/]+$") + ")",
			applies: func(i observation) bool { return i.from != nil && imageFolder(i.from) == from },
		})
	}
	return mutations
}

// unlearnableFields maps each field whose changes are never learned to the reason. For example, a Pod that got a scheduling gate would
// stay Pending for ever, because the simulator lacks the controller that removes the gate.
var unlearnableFields = map[string]string{
	"schedulingGates":    "the controller that lifts the gate is unknown",
	"readinessGates":     "the controller that sets the condition is unknown",
	"suspend":            "the controller that resumes it is unknown",
	"schedulerName":      "that scheduler is unknown",
	"serviceAccountName": "that ServiceAccount is unknown",
	"storageClassName":   "that StorageClass is unknown",
}

func (l *learner) isLearnable(m *mutation) bool {
	first := m.observations[0]
	reason := unlearnableFields[first.path.Leaf()]
	switch {
	case slicesx.All(m.observations, func(i observation) bool { return i.isVariation }), first.path.Leaf() == "serviceAccount" && !isCustom(first.kind):
		return false
	case m.verb == "default" && slicesx.All(m.observations, func(i observation) bool { return isDefault(i.after, i.path) }):
		return false
	case reason != "" && !isCustom(first.kind):
	case slices.ContainsFunc(first.path, func(s fieldpath.Step) bool {
		return !s.InList && !writableField.MatchString(s.Field) || strings.Contains(s.Value, "]")
	}):
		reason = "a platform file has no way to write that path"
	case l.secrets.Scrub(m.target+" "+m.guard) != m.target+" "+m.guard:
		reason = "its rule would have to name a credential"
	case first.operation == "" && first.path.Leaf() == "finalizers":
		reason = "what its controller waits for is unknown"
	case first.operation == "" && len(m.observations) < 2:
		reason = first.authorOf(first.change).name + " changed it only once"
	case first.operation == "" && m.inexact && m.guard == "" && m.verb == "set":
		reason = "what makes " + first.authorOf(first.change).name + " renew it is unknown"
	default:
		return true
	}
	l.noteGap(m.String(), "its change is left out, since %s", reason)
	return false
}

var writableField = regexp.MustCompile(`^[^\]="'*]+$`)

// addConditions adds conditions to a learned mutation, so that it skips the objects that the real cluster left unchanged. It returns false
// if the mutation should be dropped because the cluster seems to have stopped making the change. The sign of that is a later write that was
// left unchanged, for no reason that a condition can express.
func (l *learner) addConditions(m *mutation, all []observation) bool {
	type place struct {
		*sample
		container string
	}
	own, _ := slicesx.GroupBy(m.observations, func(i observation) place { return place{i.sample, i.container} })
	groups := distinct(m.observations, func(i observation) string { return i.String() })
	m.namespaces = distinct(m.observations, func(i observation) string { return i.namespace })
	m.operations = distinct(m.observations, func(i observation) admission.Operation { return i.operation })
	latest := slices.MaxFunc(slicesx.Filter(m.observations, func(i observation) bool { return !i.isVariation }), func(a, b observation) int { return a.at.Compare(b.at) })
	m.author = latest.authorOf(latest.change)

	unchanged := slicesx.Filter(all, func(i observation) bool {
		// A controller may spread its changes to an object over several writes. So an object counts as unchanged only if none of the
		// controller's writes to it made this change.
		isSameObject := i.operation == "" && slices.Contains(groups, i.String())
		return own[place{i.sample, i.container}] == nil && slices.Contains(m.namespaces, i.namespace) && m.applies(i) && !isSameObject
	})
	// Find the sidecars that the cluster injected. A learned edit of every container (containers[*]) must skip them, because the mutation
	// that adds a sidecar already gives it all its final fields.
	injected := distinct(slicesx.Filter(unchanged, func(i observation) bool { return i.injected }), func(i observation) string { return i.container })
	injected = slicesx.Filter(injected, func(name string) bool {
		return slicesx.All(m.observations, func(i observation) bool { return i.container != name })
	})
	unchanged = slicesx.Filter(unchanged, func(i observation) bool { return !i.injected && !slices.Contains(injected, i.container) })

	conditions, remaining := l.findConditions(m.observations, slicesx.Filter(unchanged, func(i observation) bool { return slices.Contains(m.operations, i.operation) }))
	if remaining = slicesx.Filter(remaining, func(i observation) bool { return !i.isVariation }); len(remaining) > 0 {
		l.noteGap(m.String(), "like writes fared differently, for no reason that shows in them, so the latest counts")
		if slices.ContainsFunc(remaining, func(i observation) bool { return i.at.After(latest.at) }) {
			return false
		}
	}
	if m.author.name == serviceAccountAuthor {
		accounts := distinct(m.observations, func(i observation) string { return l.featuresOf(i.sample)[celAccessor("object", serviceAccountPath)] })
		m.conditions = []string{"!has(object.spec.imagePullSecrets)", celOneOf(celAccessor("object", serviceAccountPath), accounts)}
		return true
	}
	for _, c := range conditions {
		m.conditions = append(m.conditions, celOneOf(c.expression, c.values))
		unchanged = slicesx.Filter(unchanged, c.holds)
	}
	if len(injected) > 0 && !slices.ContainsFunc(conditions, func(c condition) bool { return c.expression == "item.name" }) {
		m.conditions = append(m.conditions, "!(item.name in "+celList(injected)+")")
	}
	if m.operations[0] != "" && len(m.operations) == 1 && slicesx.All(unchanged, func(i observation) bool { return i.operation == m.operations[0] }) {
		l.extendOperations(m)
	}
	return true
}

// extendOperations decides whether a mutation that was seen only on creates also applies to updates, or the reverse.
func (l *learner) extendOperations(m *mutation) {
	first := m.observations[0]
	isPod := first.kind.GroupKind() == podKind
	switch {
	case m.operations[0] == admission.Update:
		// Only updates were seen to be mutated, but the object may have been created before the audit log began. Assume that creates are
		// mutated too, or else the loop would never start in the simulator.
		l.noteGap(m.String(), "it was seen only on updates, and is taken to happen on creates too")
	case isPod && !first.path.Under("metadata"), strings.HasSuffix(m.item, "-*"):
		return
	case m.author.getsUpdates:
		l.noteGap(m.String(), "no update showed it, but %s is called for updates, and is taken to do as on create", m.author.name)
	default:
		if !isPod && first.kind.Kind != "ReplicaSet" {
			l.noteGap(m.String(), "no update showed it, so it is changed on create only")
		}
		return
	}
	m.operations = []admission.Operation{admission.Create, admission.Update}
}

// compareMutations sets the order in which the simulator will replay the edits that a real cluster's admission made. An edit of every
// container comes before a sidecar is added, so that the sidecar is not edited. Items added to one list keep the real cluster's order.
func compareMutations(a, b *mutation) int {
	rank := func(m *mutation) (group, index int) {
		switch first := m.observations[0]; m.verb {
		case "prepend":
			return 2, -first.index
		case "append":
			return 1, first.index
		}
		return 0, 0
	}
	groupA, indexA := rank(a)
	groupB, indexB := rank(b)
	return cmp.Or(strings.Count(b.path, "[*]")-strings.Count(a.path, "[*]"), cmp.Compare(a.path, b.path), groupA-groupB, indexA-indexB)
}
