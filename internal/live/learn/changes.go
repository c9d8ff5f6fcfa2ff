package learn

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// change is one difference between two versions of an object. Either the field at path was set or removed, or (with isItem) an item was
// added to or removed from the list at path.
type change struct {
	path fieldpath.Path
	// from is the old value, and is nil if the field or item was added. to is the new value, and is nil if it was removed.
	from, to any

	isItem bool
	// index is the item's position in its list. prepended marks a new item that was put before the existing ones.
	index     int
	prepended bool
}

func appendStep(path fieldpath.Path, step fieldpath.Step) fieldpath.Path {
	return append(slices.Clip(path), step)
}

func deepEqual(a, b any) bool { return reflect.DeepEqual(a, b) }

func toJSON(value any) string {
	text, _ := json.Marshal(value) // cannot fail, as the value was decoded from JSON
	return string(text)
}

// changesOf lists the differences between two values. Unlike fieldpath.Diff, it reports each added or removed list item with its
// position, so that the learned rule can add items in the same order.
func changesOf(path fieldpath.Path, from, to any) (changes []change) {
	oldFields, wasMap := from.(map[string]any)
	newFields, isMap := to.(map[string]any)
	oldItems, wasList := from.([]any)
	newItems, isList := to.([]any)
	switch {
	case deepEqual(from, to):
	case (wasMap || from == nil) && isMap, wasMap && to == nil && fieldpath.Empty(from):
		names := slices.AppendSeq(slices.Collect(maps.Keys(oldFields)), maps.Keys(newFields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			changes = append(changes, changesOf(appendStep(path, fieldpath.Step{Field: name}), oldFields[name], newFields[name])...)
		}
	case wasMap && to == nil:
		return changesOf(path, from, map[string]any{})
	case (wasList || from == nil) && (isList || to == nil):
		return listChanges(path, oldItems, newItems)
	default:
		return []change{{path: path, from: from, to: to}}
	}
	return changes
}

func listChanges(path fieldpath.Path, from, to []any) (changes []change) {
	key := keyField(from, to)
	oldIDs, newIDs := itemKeys(from, key), itemKeys(to, key)
	kept := slicesx.Filter(newIDs, func(id string) bool { return slices.Contains(oldIDs, id) })
	areMappings := slicesx.All(slices.Concat(from, to), func(item any) bool { _, ok := item.(map[string]any); return ok })
	repeats := len(distinct(newIDs, func(id string) string { return id })) < len(newIDs)
	switch {
	case key == "" && areMappings && len(from) == len(to) && len(kept) < len(from):
		for i := range from {
			changes = append(changes, changesOf(appendStep(path, fieldpath.Step{InList: true, Index: i}), from[i], to[i])...)
		}
		return changes
	case !areMappings && len(to) > 0 && (repeats || !slices.Equal(kept, oldIDs)):
		// In a list of plain values, such as a container's args, the order matters. So if items were removed, reordered or repeated,
		// record one change that replaces the whole list.
		whole := change{path: path, to: to}
		if len(from) > 0 {
			whole.from = from
		}
		return []change{whole}
	}
	for i, id := range oldIDs {
		if !slices.Contains(newIDs, id) {
			changes = append(changes, change{path: path, from: from[i], isItem: true, index: i})
		}
	}
	for i, id := range newIDs {
		if at := slices.Index(oldIDs, id); at < 0 {
			changes = append(changes, change{path: path, to: to[i], isItem: true, index: i, prepended: len(kept) > 0 && i < slices.Index(newIDs, kept[0])})
		} else if key != "" {
			changes = append(changes, changesOf(appendStep(path, fieldpath.Step{InList: true, Key: key, Value: id}), from[at], to[i])...)
		}
	}
	return changes
}

// keyField returns the field, "mountPath" or "name", whose value is unique among the items of each list. It returns "" if neither is.
func keyField(lists ...[]any) string {
	for _, key := range []string{"mountPath", "name"} {
		if slicesx.All(lists, func(items []any) bool {
			ids := distinct(itemKeys(items, key), func(id string) string { return id })
			return len(ids) == len(items) && !slices.Contains(ids, "")
		}) {
			return key
		}
	}
	return ""
}

func itemKeys(items []any, key string) []string {
	ids := make([]string, len(items))
	for i, item := range items {
		if fields, _ := item.(map[string]any); key != "" {
			ids[i], _ = fields[key].(string)
		} else {
			ids[i] = toJSON(item)
		}
	}
	return ids
}

var randomSuffix = regexp.MustCompile(`-([b-df-hj-np-tv-z0-9]{5,}|[0-9a-f]{6,})$`)

// itemName returns a name by which the same list item can be recognised in different objects. A webhook may put the object's name, its
// namespace or a random suffix in an item's name, so those parts become placeholders: in the Pod web, "web-certs-x7k2p" becomes
// "${request.name}-certs-*".
func itemName(item any, s *sample) string {
	name := toJSON(item)
	if key := keyField([]any{item}); key != "" {
		name = randomSuffix.ReplaceAllString(itemKeys([]any{item}, key)[0], "-*")
	}
	return withVariables(name, identityVariables(s))
}

// changeKey says which field or list item a change affects. Changes to different objects have equal keys if they affect the same field or
// item, so that they can be grouped.
type changeKey struct {
	// path has [*] in place of a container's name, so that one mutation can apply to all containers.
	path string
	// item names the list item that is added or removed. It is empty if the change is to a field.
	item    string
	removal bool
}

// containerStep returns the index of the step that selects a container, such as [name=app] in spec.containers[name=app].image. It returns
// -1 if there is no such step, or if a later step selects an item of another list.
func containerStep(path fieldpath.Path) int {
	for i, step := range slices.Backward(path) {
		if step.InList && step.Key == "name" && strings.HasSuffix(strings.ToLower(path[i-1].Field), "containers") {
			return i
		} else if step.InList {
			break
		}
	}
	return -1
}

// wildcardIndex returns the index of the path step, such as [name=app], that may be replaced by [*] so that the change applies to every
// container. It returns -1 if there is none.
func (c change) wildcardIndex() int {
	if c.isItem && c.to == nil {
		// Do not extend the removal of a list item to all containers. The learned rule may select what to remove with a CEL condition on
		// the variable `item`, and with containers[*] in the path, that variable could also mean the container.
		return -1
	}
	return containerStep(c.path)
}

func (c change) changeKeyIn(s *sample) changeKey {
	place := changeKey{path: c.path.String()}
	if at := c.wildcardIndex(); at >= 0 {
		place.path = c.path[:at].String() + "[*]" + strings.TrimPrefix(place.path, c.path[:at+1].String())
	}
	if c.isItem {
		place.item, place.removal = itemName(c.item(), s), c.to == nil
	}
	return place
}

func (c change) item() any {
	if c.to == nil {
		return c.from
	}
	return c.to
}

// observation records what the cluster did to one field or list item during one write. If the cluster left the field or item alone, from
// equals to.
type observation struct {
	*sample
	change
	// container names the container that the field belongs to, if the change is being learned as a rule for all containers.
	container string
	// injected is true if the cluster added that container to the object, as with a sidecar.
	injected bool
}

func (i observation) changed() bool { return !deepEqual(i.from, i.to) }

// unchangedObservations looks for evidence that the cluster does not always make the change given as example. It returns the places in the
// sampled write s where the cluster could have made that change, but did not. Each container counts as a separate place.
func unchangedObservations(s *sample, example change, place changeKey) (found []observation) {
	candidates := []observation{{sample: s, change: change{path: example.path}}}
	if at := example.wildcardIndex(); at >= 0 {
		candidates = nil
		containers, _ := fieldpath.Get(s.after, example.path[:at]).([]any)
		for _, name := range itemKeys(containers, "name") {
			path := slices.Clone(example.path)
			path[at].Value = name
			candidates = append(candidates, observation{sample: s, change: change{path: path}, container: name, injected: fieldpath.Get(s.before, path[:at+1]) == nil})
		}
	}
	valueIn := func(object map[string]any, path fieldpath.Path) any {
		value := fieldpath.Get(object, path)
		if !example.isItem {
			return value
		}
		items, _ := value.([]any)
		if at := slices.IndexFunc(items, func(item any) bool { return itemName(item, s) == place.item }); at >= 0 {
			return items[at]
		}
		return nil
	}
	for _, i := range candidates {
		i.from = valueIn(s.after, i.path)
		if i.to = i.from; i.injected || hasItems(s.before, i.path) && deepEqual(i.to, valueIn(s.before, i.path)) {
			found = append(found, i)
		}
	}
	return found
}

// hasItems reports whether the object has every list item that the path goes through, such as the container app in
// spec.containers[name=app].image. A learned rule does not create such items, so it cannot apply without them.
func hasItems(object map[string]any, path fieldpath.Path) bool {
	for i, step := range path {
		if step.InList && fieldpath.Get(object, path[:i+1]) == nil {
			return false
		}
	}
	return true
}
