package explain

import (
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/judge"
)

// dropUnlikelySuspects shortens the list of the API server's changes that are suspected of causing a loop. It applies only to a finding
// that names no field, and it never empties the list.
func dropUnlikelySuspects(f *judge.Finding, suspects []judge.ServerEdit) []judge.ServerEdit {
	// First drop the changes that every cluster makes to every Pod, such as adding the default tolerations. An operator that looped on
	// those would never have shipped. Then drop changes to metadata.
	for _, unlikely := range []func(judge.ServerEdit) bool{judge.ServerEdit.AppliesToEveryPod, isMetadata} {
		if rest := slices.DeleteFunc(slices.Clone(suspects), unlikely); len(f.Paths) == 0 && len(rest) > 0 {
			suspects = rest
		}
	}
	return suspects
}

func isMetadata(field judge.ServerEdit) bool { return strings.HasPrefix(field.Path, "metadata.") }
