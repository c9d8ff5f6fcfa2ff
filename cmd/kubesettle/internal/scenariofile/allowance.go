package scenariofile

import (
	"strings"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/judge"
)

func (f *File) addAllowance(a allowance, n *manifest.Node) error {
	switch {
	case strings.Trim(string(a.Finding)+a.Kind+a.Namespace+a.Name+a.Field, "* ") == "":
		return n.Errorf("the allowance has no scope, so it would hide every loop; set finding, kind, namespace, name or field")
	case strings.TrimSpace(a.Reason) == "":
		return n.Errorf("the allowance has no reason; say why this is acceptable")
	}
	f.Allow = append(f.Allow, harness.Allowance(a))
	return checkOneOf(n, "finding", a.Finding, judge.FindingTypes)
}
