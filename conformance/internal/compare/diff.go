package compare

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Difference is one field in which the real API server's answer and the simulator's disagree.
type Difference struct {
	Path            string
	Real, Simulated any
}

// absent stands for a missing key, which is not the same as a null.
type absent struct{}

func (d Difference) String() string {
	return fmt.Sprintf("%s: real %s, simulated %s", d.Path, brief(d.Real), brief(d.Simulated))
}

func brief(value any) string {
	if value == (absent{}) {
		return "absent"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return fmt.Sprint(value)
	}
	const limit = 400
	if text.Len() > limit {
		return text.String()[:limit] + "..."
	}
	return strings.TrimSpace(text.String())
}

// Diff lists every difference between two decoded JSON values. Null, empty and
// absent all differ, as they do to a controller that compares objects.
func Diff(real, simulated any) []Difference { return diffAt("", real, simulated) }

func diffAt(path string, real, simulated any) []Difference {
	switch real := real.(type) {
	case map[string]any:
		if simulated, ok := simulated.(map[string]any); ok {
			return diffObjects(path, real, simulated)
		}
	case []any:
		if simulated, ok := simulated.([]any); ok {
			return diffLists(path, real, simulated)
		}
	}
	if reflect.DeepEqual(real, simulated) {
		return nil
	}
	return []Difference{{path, real, simulated}}
}

func diffObjects(path string, real, simulated map[string]any) []Difference {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(real)), maps.Keys(simulated))
	slices.Sort(keys)
	member := func(object map[string]any, key string) any {
		if value, ok := object[key]; ok {
			return value
		}
		return absent{}
	}
	var differences []Difference
	for _, key := range slices.Compact(keys) {
		at := strings.TrimPrefix(path+"."+key, ".")
		differences = append(differences, diffAt(at, member(real, key), member(simulated, key))...)
	}
	return differences
}

func diffLists(path string, real, simulated []any) []Difference {
	item := func(list []any, i int) any {
		if i < len(list) {
			return list[i]
		}
		return absent{}
	}
	var differences []Difference
	for i := range max(len(real), len(simulated)) {
		differences = append(differences, diffAt(fmt.Sprintf("%s[%d]", path, i), item(real, i), item(simulated, i))...)
	}
	return differences
}
