package harness

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/reports"
)

// Allowance exempts the findings that match every one of its fields that is set. It needs a
// Reason and at least one other field. An Allowance that matches nothing is noted in the result.
type Allowance struct {
	// Finding is the type of finding to allow, such as reports.Futile. If it is empty, every type is allowed.
	Finding reports.FindingType
	// Kind is the kind of the finding's object, such as "Deployment" or "Deployment.apps".
	Kind string
	// Namespace and Name are those of the finding's object. They may hold the wildcards of path.Match, as in "web-*".
	Namespace, Name string
	// Field is a path as reports print it, and also covers the fields below it. List items may be
	// left out: "spec.containers.resources" covers the resources of every container.
	Field string
	// Reason says why the finding is acceptable. It is shown in the result.
	Reason string
}

func (a Allowance) validate() error {
	switch {
	case strings.Trim(string(a.Finding)+a.Kind+a.Namespace+a.Name+a.Field, "* ") == "":
		return errors.New("it has no scope, so it would hide every loop; set Finding, Kind, Namespace, Name or Field")
	case strings.TrimSpace(a.Reason) == "":
		return errors.New("it has no Reason; say why this is acceptable")
	case a.Finding == reports.Recreate && a.Field != "":
		return errors.New("a recreate loop is of a whole object, so Field cannot match; use Kind and Name")
	case a.Finding != "" && !slices.Contains(judge.FindingTypes, a.Finding):
		return fmt.Errorf("%q is not a type of finding; the types are %v", a.Finding, judge.FindingTypes)
	}
	for _, pattern := range []string{a.Namespace, a.Name} {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q: %w", pattern, err)
		}
	}
	return nil
}
