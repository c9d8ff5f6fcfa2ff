package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// isHelmPullOutput recognises the "Pulled" and "Digest" lines that helm
// template prints for a chart from a registry.
func (n *Node) isHelmPullOutput() bool { return slices.Equal(n.keys(), []string{"Digest", "Pulled"}) }

var helmStatus = regexp.MustCompile(`(?m)^NAME: .*\nLAST DEPLOYED: `)

// refuseHelmStatus rejects the output of helm install --dry-run, which has
// prose around the manifests, and says what to use instead.
func refuseHelmStatus(name, text string) error {
	const advice = "use helm template, which prints only the manifests"
	if !strings.Contains(text, "\nLAST DEPLOYED: ") {
		return nil
	}
	status := helmStatus.FindStringIndex(text)
	if status == nil {
		return nil
	}
	if notes := strings.LastIndex(text, "\nNOTES:\n"); notes >= 0 {
		return fmt.Errorf("%s:%d: the chart's NOTES are not YAML, and this is the output of helm install: %s", name, lineAt(text, notes+1), advice)
	}
	return fmt.Errorf("%s:%d: a release's status is not a manifest, and this is the output of helm install: %s", name, lineAt(text, status[0]), advice)
}
