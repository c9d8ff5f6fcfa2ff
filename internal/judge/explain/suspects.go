package explain

import (
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/judge"
)

// dropUnlikelySuspects shortens the list of the API server's changes that may be causing a loop. It does so only if the finding names no
// field. First it drops what every cluster does to every Pod, such as adding the default tolerations: an operator that looped on that would
// never have shipped. Then it drops changes to metadata. Either step is skipped if it would empty the list.
func dropUnlikelySuspects(f *judge.Finding, suspects []judge.ServerEdit) []judge.ServerEdit {
	for _, unlikely := range []func(judge.ServerEdit) bool{judge.ServerEdit.AppliesToEveryPod, isMetadata} {
		if rest := slices.DeleteFunc(slices.Clone(suspects), unlikely); len(f.Paths) == 0 && len(rest) > 0 {
			suspects = rest
		}
	}
	return suspects
}

func isMetadata(field judge.ServerEdit) bool { return strings.HasPrefix(field.Path, "metadata.") }
