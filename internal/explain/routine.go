package explain

import (
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/cause"
	"github.com/kubesettle/kubesettle/internal/judge"
)

// unusualFirst narrows suspects that no experiment has tried. An operator that
// tripped over what every cluster does to every Pod would never have shipped, so
// those changes stand back for any other.
func unusualFirst(f *judge.Finding, suspects []cause.Field) []cause.Field {
	if unusual := slices.DeleteFunc(slices.Clone(suspects), isRoutine); len(f.Paths) == 0 && len(unusual) > 0 {
		return unusual
	}
	return suspects
}

func isRoutine(field cause.Field) bool {
	plugin, _, _ := strings.Cut(field.Stage, " ")
	return plugin == "Priority" || plugin == "DefaultTolerationSeconds" || plugin == "ServiceAccount" && field.Path != "spec.imagePullSecrets"
}
