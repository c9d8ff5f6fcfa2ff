package judge

import (
	"path"
	"slices"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// Allowance accepts the findings that match every one of its non-empty fields.
type Allowance struct {
	Finding               reports.FindingType
	Kind, Namespace, Name string
	Field                 string
	Reason                string
}

// Matches reports whether the allowance covers a finding of that type on that object and field. field is "" if the finding names no
// field.
func (a Allowance) Matches(findingType reports.FindingType, key trace.Key, field string) bool {
	like := func(pattern, name string) bool {
		matched, _ := path.Match(pattern, name)
		return pattern == "" || matched
	}
	return (a.Finding == "" || a.Finding == findingType) && (a.Kind == "" || a.Kind == key.Kind.Kind || a.Kind == key.Kind.String()) &&
		like(a.Namespace, key.Namespace) && like(a.Name, key.Name) &&
		(a.Field == "" || fieldpath.Within(field, a.Field) || fieldpath.Within(fieldpath.WithoutItems(field), a.Field))
}

// allowanceFor returns the position in Config.Allow, counting from 1, of the first allowance that covers a finding on the field. It
// returns 0 if there is none.
func (j *Judge) allowanceFor(findingType reports.FindingType, key trace.Key, field string) int {
	return 1 + slices.IndexFunc(j.config.Allow, func(a Allowance) bool { return a.Matches(findingType, key, field) })
}

func (j *Judge) useAllowance(position int) {
	j.allowanceUsed[position-1] = true
	j.note(Note{Topic: Allowed, Allowance: j.config.Allow[position-1]})
}

// allows reports whether the user's allowances cover the whole finding. It removes the covered fields from f.Paths, so that a partly
// allowed finding shows only the rest.
func (j *Judge) allows(f *Finding) bool {
	covered := func(field string) bool {
		position := j.allowanceFor(f.Type, f.Key, field)
		if position != 0 {
			j.useAllowance(position)
		}
		return position != 0
	}
	if len(f.Paths) == 0 {
		return covered("")
	}
	f.Paths = slices.DeleteFunc(slices.Clone(f.Paths), covered)
	return len(f.Paths) == 0
}
