package fuzz

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// feature is the fuzzer's unit of coverage: one type of write or requeue that a run has shown. The fuzzer prefers inputs whose runs show a
// feature that it has not seen before.
type feature struct {
	// Write identifies the writer, its line of code, the verb, the kind, and whether the write was stored or refused.
	Write string
	// Late marks a write that came after the cluster had settled, which may be the start of a slow loop. If a short run shows a late write
	// of a type not seen before, the fuzzer gives that case a full run.
	Late bool
	// Creates marks a successful create by the operator. It is set only on the feature whose Detail is empty, so that a create counts once,
	// however many fields it sets.
	Creates bool
	// Detail names a field that the write sets, or an admission stage that changes the object. A write gives one feature for each such
	// detail, and one more with an empty Detail.
	Detail string
}

// callStackKey joins the file and line of a call site and of its callers into a string, for comparing.
func callStackKey(site trace.Site) string {
	text := fmt.Sprint(site.File, site.Line)
	if site.Caller != nil {
		text += callStackKey(*site.Caller)
	}
	return text
}

// detailedWritesPerType limits how many writes of one type (same line of code, verb and kind) are diffed to see which fields they set.
// The limit saves time in a run that repeats a write.
const detailedWritesPerType = 2

func featuresOf(outcome *judge.Outcome) (features []feature) {
	counts := map[feature]int{}
	add := func(f feature) int {
		if counts[f]++; counts[f] == 1 {
			features = append(features, f)
		}
		return counts[f]
	}
	for _, e := range outcome.Log {
		late := e.Period != trace.Settling && e.Period != trace.Disturbed
		if e.Actor.Role != trace.Candidate && (e.Actor.Role != trace.Platform || !late && e.Before == nil) {
			continue
		}
		f := feature{Write: fmt.Sprint(e.Actor, callStackKey(e.Site), e.Verb, e.Key.Kind, e.Subresource, e.Stored()), Late: late}
		if e.Refusal != nil {
			f.Write += string(e.Refusal.Reason)
		}
		f.Creates = e.Created() && e.Actor.Role == trace.Candidate
		if add(f) <= detailedWritesPerType && e.Actor.Role == trace.Candidate {
			// Add a feature for each field that the write sets. A new feature with Late set costs the case a full run, so never set Late on
			// the fields of a create: one more field in a new object is no sign of a loop.
			f.Late, f.Creates = late && e.Verb != trace.Create && !e.Created(), false
			for _, f.Detail = range detailsOf(e) {
				add(f)
			}
		}
	}
	// Also count the rough size of each RequeueAfter delay as coverage. A short run may end before the requeued reconcile writes anything,
	// so a delay of a new size makes the case worth a longer run.
	for _, pass := range outcome.Requeued {
		add(feature{Write: fmt.Sprint(pass.Actor, bits.Len64(uint64(pass.Requeue/time.Minute)))})
	}
	return features
}

func detailsOf(e *judge.Entry) (details []string) {
	changes := e.Changes()
	if e.Created() {
		changes = fieldpath.Diff(nil, fieldpath.Fields(e.After))
	} else if !e.Stored() {
		changes = e.Requested()
	}
	for _, change := range changes {
		// Shorten a path such as metadata.labels.foo to metadata.labels. The keys of such maps are arbitrary, and each new key would
		// otherwise count as new coverage.
		path := change.Path
		if i := slices.IndexFunc(path, func(step fieldpath.Step) bool { return slices.Contains(freeKeyedFields, step.Field) }); i >= 0 {
			path = path[:i+1]
		} else if path.Under("status") {
			path = path[:min(len(path), 2)]
		}
		details = append(details, fieldpath.WithoutItems(path.String()))
	}
	for _, stage := range e.Stages {
		details = append(details, stage.Name)
	}
	return details
}

// freeKeyedFields names the maps whose keys the user chooses.
var freeKeyedFields = []string{"labels", "annotations", "data", "stringData", "matchLabels", "nodeSelector", "selector"}

// recordCoverage notes which platforms, fields and steps the fuzzer's input k has exercised, for the coverage figures in the report.
func (c *campaign) recordCoverage(k casefile.Case) {
	for _, name := range k.Platform {
		c.tried[name] = true
	}
	for _, o := range k.Objects {
		if space := c.findEditable(k, o.Object).space; space != nil {
			space.RecordCoverage(c.contentAfter(k, o.Object, 0))
		}
	}
	for i, step := range k.Steps {
		c.tried[fmt.Sprint(step)] = true
		if s := c.findEditable(k, step.Object); step.Do == casefile.Patch && s.space != nil {
			s.space.RecordCoverage(c.contentAfter(k, step.Object, i+1))
		}
	}
}

// describeCoverage returns the report's note on how much the fuzzer has tried: how many of the fields, of the platforms, and of the
// possible changes to objects that the operator creates.
func (c *campaign) describeCoverage() string {
	var parts []string
	share := func(d Dimension, tried, all int, what string) {
		if all > 0 && slices.Contains(c.varied, d) {
			parts = append(parts, fmt.Sprintf("%d of %d %s", tried, all, what))
		}
	}
	var fields, changed, platforms, childChanges int
	for _, s := range c.editable {
		if s.space != nil {
			some, all := s.space.Coverage()
			changed, fields = changed+some, fields+all
		}
	}
	addable := newMutator(c.loadedScenario, c.varied).addablePlatforms
	for _, name := range addable {
		if c.tried[name] {
			platforms++
		}
	}
	for _, step := range c.childChanges {
		if c.tried[fmt.Sprint(step)] {
			childChanges++
		}
	}
	share(Specs, changed, fields, "fields")
	share(Clusters, platforms, len(addable), "platforms")
	share(Histories, childChanges, len(c.childChanges), "changes to children")
	return fmt.Sprintf("the search tried %s, and saw %s", cmp.Or(strings.Join(parts, ", "), pluralize(c.judged, "case")), pluralize(len(c.seenFeatures), "kind")+" of write")
}
