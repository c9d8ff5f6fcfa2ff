package judge

import (
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// Cause is what a loop depends on. It is found by rerunning the scenario without one platform behaviour or API server change at a time.
// If the search is cut short (see Unfinished), the sets below may be larger than the minimum.
type Cause struct {
	// Platform is a minimal set of platform behaviours that cause the loop: with these removed, the loop ends.
	Platform []string
	// ServerEdits is a minimal set of the API server's changes that cause the loop: with these undone, the loop ends.
	ServerEdits []ServerEdit
	// Spellings is a minimal set of values that cause the loop by having two forms. For example, the operator writes "1.5Gi" and the API
	// server stores "1536Mi". When both use the same form, the loop ends.
	Spellings []Spelling
	// Suspects are the changes that the API server and admission made to the loop's last writes.
	Suspects []ServerEdit
	// SuspectsRuledOut is whether the reruns showed that none of the Suspects is to blame.
	SuspectsRuledOut bool
	// Partial is whether other findings remain once the cause is removed.
	Partial bool
	// Unfinished says why the experiments that look for the cause were cut short. It is empty if they all ran.
	Unfinished string
}

// sampledWrites is how many of a loop's last writes are searched for changes that the API server made.
const sampledWrites = 12

// Effect is what an API server stage, such as defaulting or an admission plugin, does to a field.
type Effect string

// These are the effects that defaulting or admission can have on a field: adding it, removing it, or changing its value.
const (
	Adds    Effect = "add"
	Removes Effect = "remove"
	Changes Effect = "change"
)

// ServerEdit is a change that one API server stage, such as defaulting or an admission plugin, makes to a field. To test whether it causes a
// loop, the scenario is rerun with the change undone. It is undone for every kind of object, because undoing it for a Deployment but not for
// its ReplicaSets would itself start a loop.
type ServerEdit struct {
	Stage  string
	Path   string
	Effect Effect
}

// ByPlugin reports whether an admission plugin makes the change, and not the server itself.
func (f ServerEdit) ByPlugin() bool {
	return !slices.Contains([]string{trace.StagePruning, trace.StageSchema, trace.StageDefaulting, trace.StageRules, trace.StageConversion}, f.Stage)
}

// AppliesToEveryPod reports whether every cluster makes this change to every Pod, which makes it an unlikely cause of a loop. Those changes
// set the priority, the two default tolerations, and the ServiceAccount with its token.
func (f ServerEdit) AppliesToEveryPod() bool {
	plugin, _, _ := strings.Cut(f.Stage, " ")
	// Recognise the ServiceAccount token's volume and mount. If the Pod had no others, admission adds the whole list, so the path ends at
	// "volumes" or "volumeMounts" and does not name kube-api-access.
	token := strings.Contains(f.Path, "kube-api-access") || strings.HasSuffix(f.Path, ".volumes") || strings.HasSuffix(f.Path, ".volumeMounts")
	return plugin == "Priority" || plugin == "DefaultTolerationSeconds" ||
		plugin == "ServiceAccount" && (token || strings.HasPrefix(f.Path, "spec.serviceAccount"))
}

// ServerChange is one change that the API server or admission made to one write, with the old and the new value.
type ServerChange struct {
	Edit   ServerEdit
	Change fieldpath.Change
}

// ServerChanges lists what the API server and admission changed in a write. It leaves out the fields that the write's endpoint ignores,
// such as the spec in a status update.
func ServerChanges(e *Entry) []ServerChange {
	var changes []ServerChange
	for _, stage := range e.Stages {
		for _, change := range fieldpath.Diff(fieldpath.Fields(stage.Before), fieldpath.Fields(stage.After)) {
			// Ignore an empty value that pruning removes from metadata, since nothing is lost.
			prunedEmpty := stage.Name == trace.StagePruning && change.Path.Under("metadata") && fieldpath.Empty(change.Old)
			// Ignore the move of a Secret's stringData into data, since the value is still the one that the writer sent.
			fromStringData := stage.Name == trace.StageDefaulting && e.Key.Kind.Kind == "Secret" && change.Path.Under("data")
			if e.MayWrite(change.Path) && !change.Path.Under("metadata", "name") && !prunedEmpty && !fromStringData {
				changes = append(changes, ServerChange{ServerEditOf(stage.Name, change), change})
			}
		}
	}
	return changes
}

// ServerEditOf describes a change by its stage, path and effect, without the values, so that it can be matched in another write.
func ServerEditOf(stage string, change fieldpath.Change) ServerEdit {
	field := ServerEdit{stage, change.Path.Stable(), Changes}
	if change.Old == nil {
		field.Effect = Adds
	} else if change.New == nil {
		field.Effect = Removes
	}
	return field
}

// Suspects lists the changes that the API server makes to a finding's writes, any of which may cause the loop. Admission plugins'
// changes come first.
func Suspects(f *Finding) []ServerEdit {
	var plugins, server []ServerEdit
	for _, e := range slicesx.Tail(f.Writes, sampledWrites) {
		for _, change := range ServerChanges(e) {
			field, list := change.Edit, &server
			if field.ByPlugin() {
				list = &plugins
			}
			// If the finding is a futile write, keep only the server's changes to the fields that the write tried to set.
			undoes := slices.ContainsFunc(f.Paths, func(path string) bool { return fieldpath.Overlap(path, change.Change.Path.String()) })
			if (f.Type != reports.Futile || undoes) && !slices.Contains(*list, field) {
				*list = append(*list, field)
			}
		}
	}
	return append(plugins, server...)
}
