package builtin

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// fieldPath is a position in an object, such as spec.volumes[1]. For speed, it is made into a string only when dropField removes a field
// there. That string is appended to *dropped, a list that all the object's paths share.
type fieldPath struct {
	parent  *fieldPath
	name    string
	index   string
	dropped *[]string
}

func (p *fieldPath) child(name string) fieldPath {
	return fieldPath{parent: p, name: name, dropped: p.dropped}
}

func (p *fieldPath) item(name string, index int) fieldPath {
	return fieldPath{parent: p, name: name, index: strconv.Itoa(index), dropped: p.dropped}
}

func (p *fieldPath) recordDropped(name string) {
	for at := p; at.parent != nil; at = at.parent {
		if at.index != "" {
			name = at.name + "[" + at.index + "]." + name
		} else {
			name = at.name + "." + name
		}
	}
	*p.dropped = append(*p.dropped, name)
}

// dropField clears a field of the struct that holder points to, and records the field's path if it was set. It finds the field by
// reflection on its JSON name, so that kubesettle still compiles with a release of k8s.io/api that lacks the field.
func dropField(in fieldPath, path string, holder any) {
	value := reflect.ValueOf(holder)
	for value.Kind() == reflect.Pointer {
		value = value.Elem()
	}
	index := fieldIndex(value.Type(), path[strings.LastIndexByte(path, '.')+1:])
	if index < 0 {
		return
	}
	field := value.Field(index)
	if kind := field.Kind(); field.IsZero() || (kind == reflect.Slice || kind == reflect.Map) && field.Len() == 0 {
		return
	}
	field.SetZero()
	in.recordDropped(path)
}

// jsonNames caches, for each struct type, the JSON names of its fields in order.
var jsonNames sync.Map

func fieldIndex(holder reflect.Type, name string) int {
	known, ok := jsonNames.Load(holder)
	if !ok {
		names := make([]string, holder.NumField())
		for i := range names {
			names[i], _, _ = strings.Cut(holder.Field(i).Tag.Get("json"), ",")
		}
		known, _ = jsonNames.LoadOrStore(holder, names)
	}
	return slices.Index(known.([]string), name)
}

// dropInEach calls visit with each item of a list and the item's path, such as volumes[1].
func dropInEach[V any](in fieldPath, name string, list []V, visit func(*V, fieldPath)) {
	for i := range list {
		visit(&list[i], in.item(name, i))
	}
}

// dropInOptional calls visit with an optional struct and its path, unless the struct is nil.
func dropInOptional[V any](in fieldPath, name string, value *V, visit func(*V, fieldPath)) {
	if value != nil {
		visit(value, in.child(name))
	}
}
