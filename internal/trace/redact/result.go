package redact

import (
	"reflect"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/reports"
)

// unscrubbedFields are the fields of a result that are never scrubbed. They hold
// nothing from the cluster, and programs rely on them.
var unscrubbedFields = sets.New("Fingerprint", "Site", "Source", "Root", "Saved", "Rerun", "Backend", "Verb", "Subresource", "Kind", "Group")

// ScrubResult scrubs every text of a finished result in place: names, paths and
// sentences too. It finds them by reflection, so that a new field cannot leak.
func (s *Secrets) ScrubResult(result *reports.Result) {
	scrubbed := map[string]string{}
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Pointer:
			walk(v.Elem())
		case reflect.Slice:
			if v.Len() > 0 { // scrub a copy of the slice, since other code may still use the original's elements
				v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
			}
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case reflect.Struct:
			for i := range v.NumField() {
				if v.Field(i).CanSet() && !unscrubbedFields.Has(v.Type().Field(i).Name) {
					walk(v.Field(i))
				}
			}
		case reflect.String:
			if text := v.String(); text != "" && v.Type() == reflect.TypeFor[string]() {
				if _, done := scrubbed[text]; !done {
					scrubbed[text] = s.Scrub(text)
				}
				v.SetString(scrubbed[text])
			}
		default:
		}
	}
	walk(reflect.ValueOf(result))
}
