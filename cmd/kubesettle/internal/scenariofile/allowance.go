package scenariofile

import (
	"strings"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/reports"
)

var findingTypes = []string{
	string(reports.Recreate), string(reports.Fight), string(reports.Growth), string(reports.Churn),
	string(reports.Futile), string(reports.Stuck), string(reports.Unmet),
}

func (f *File) addAllowance(a allowance, n *manifest.Node) error {
	switch {
	case strings.Trim(string(a.Finding)+a.Kind+a.Namespace+a.Name+a.Field, "* ") == "":
		return n.Errorf("the allowance has no scope, so it would hide every loop; set finding, kind, namespace, name or field")
	case strings.TrimSpace(a.Reason) == "":
		return n.Errorf("the allowance has no reason; say why this is acceptable")
	}
	f.Allow = append(f.Allow, harness.Allowance(a))
	return checkOneOf(n, "finding", string(a.Finding), findingTypes)
}
