package redact

import (
	"reflect"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/reports"
)

// unscrubbedFields names the fields of a reports.Result that are never redacted. They hold no data from the cluster, and tools that read the
// report need their exact values.
var unscrubbedFields = sets.New("Fingerprint", "Site", "Source", "Root", "Saved", "Rerun", "Backend", "Verb", "Subresource", "Kind", "Group")

// ScrubResult hides secrets in the strings of a finished result, including names, paths and messages. It modifies the result in place. It
// finds the strings by reflection, so that a field which is added later is redacted too.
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
