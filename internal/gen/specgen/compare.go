package specgen

import (
	"encoding/json"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// StoredJSON returns an object's content as JSON, with the defaults that the API server would add. An object that spells out a default
// thus gives the same text as one that omits it, since no operator can tell the two apart.
func (s *Space) StoredJSON(content map[string]any) string {
	object := s.defaulted(content)
	var stored any = object.Object
	if s.schema == nil {
		stored, _ = s.typed(object) // ignore the error, since the server would reject such an object anyway
	}
	text, _ := json.Marshal(stored) // cannot fail, as the value was decoded from JSON
	return string(text)
}

// RecordCoverage takes a generated variation of the scenario's object, and records which of its fields differ from the original. The
// Coverage method then counts those fields as tried.
func (s *Space) RecordCoverage(content map[string]any) {
	if s.covered == nil {
		s.covered = map[*schemaNode]bool{}
	}
	for _, field := range s.fields {
		if !s.covered[field] && !crd.Equal(field.valuesIn(content), field.valuesIn(s.base)) {
			s.covered[field] = true
		}
	}
}

// Coverage returns how many fields RecordCoverage has seen changed, and how many can be changed in all.
func (s *Space) Coverage() (changed, all int) {
	for _, field := range s.fields {
		if !field.isEntry() {
			if all++; s.covered[field] {
				changed++
			}
		}
	}
	return changed, all
}
