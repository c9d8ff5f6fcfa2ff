package explain

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// loop is a finding of any type, with what is known of its cause.
type loop struct {
	*judge.Finding
	cause judge.Cause
	// blamed holds the changes by the API server, such as an added default, that are proven to cause the loop. If none is proven, it holds
	// the likeliest ones.
	blamed []judge.ServerEdit
	// fields are the paths that the report lists under Field.
	fields []string
}

func (x *explainer) finding(f *judge.Finding, c judge.Cause) reports.Finding {
	l := &loop{Finding: f, cause: c, blamed: fieldsToBlame(f, c)}
	l.fields = slices.Clone(f.Paths)
	for _, path := range collapseResources(pathsOf(l.blamed)) {
		if !l.concerns(path) {
			l.fields = append(l.fields, path)
		}
	}
	if f.Type == reports.Recreate && len(c.ServerEdits) == 0 {
		// No rerun has proven why the controller deletes the object, so l.blamed is only a guess. If the recorded writes show which fields
		// lead to the deletion, report those fields instead.
		if shown := l.fieldsBehindDelete(); len(shown) > 0 {
			l.fields, l.blamed = shown, nil
		}
	}
	if len(c.Spellings) > 0 {
		l.fields, l.blamed = nil, nil
		for _, spelling := range c.Spellings {
			l.fields = append(l.fields, spelling.Stored.Path.Stable())
		}
	}
	if f.Type == reports.Growth && f.Start == nil && len(l.fields) == 0 && !x.run.RealCluster {
		l.fields = []string{l.namingField()}
	}
	finding := reports.Finding{
		Type: f.Type, Object: objectOf(f.Key), Others: f.Others, Fields: l.fields, Writers: l.writers(),
		Site: siteOf(f.Origin.Site), Step: f.Step, Turns: f.Turns, Duration: f.Duration,
		Detail: x.detail(l), Also: l.also(), Cause: x.describeCause(l), Remedy: l.remedy(),
		Allowance: l.allowance(x.run.RealCluster), Error: f.ErrorShape(x.message), Fingerprint: l.fingerprint(),
	}
	if f.Start != nil {
		start := x.turnWrite(l, f.Start)
		finding.Start = &start
	}
	for _, e := range f.Cycle {
		step := x.turnWrite(l, e)
		// The report shows only one turn of the loop. If the write that woke this writer lies in an earlier turn, refer to the equivalent
		// write in the turn that is shown.
		if cause := e.Cause(); cause != nil && cause.ID < f.Cycle[0].ID && len(f.Cycle) > 1 {
			for _, like := range f.Cycle {
				if like.Actor == cause.Actor && like.Site == cause.Site && like.Verb == cause.Verb && like.Subresource == cause.Subresource &&
					like.Key.Kind == cause.Key.Kind {
					step.WokenBy = like.ID
				}
			}
		}
		finding.Cycle = append(finding.Cycle, step)
	}
	for _, e := range f.Writes {
		x.blamed[e] = append(x.blamed[e], x.blamedChanges(l, e)...)
	}
	return finding
}

// namingField returns the field to blame when objects pile up: metadata.generateName if they use it, or else metadata.name.
func (l *loop) namingField() string {
	generated := func(e *judge.Entry) bool { return e.Created() && e.After != nil && e.After.GetGenerateName() != "" }
	if slices.ContainsFunc(l.Cycle, generated) {
		return "metadata.generateName"
	}
	return "metadata.name"
}

// fieldsToBlame returns the changes by the API server or admission, such as an added default, that reruns proved to cause the finding. If
// none was proven, it returns the changes that are likely causes.
func fieldsToBlame(f *judge.Finding, c judge.Cause) []judge.ServerEdit {
	if len(c.ServerEdits) > 0 {
		return c.ServerEdits
	}
	return dropUnlikelySuspects(f, slices.DeleteFunc(slices.Clone(c.Suspects), func(suspect judge.ServerEdit) bool {
		switch {
		case f.Type == reports.Futile:
			return false
		case f.Type == reports.Stuck && len(f.Paths) == 0, f.Key.Kind.Kind == "Event":
			return true
		case suspect.Stage == trace.StagePruning:
			return c.SuspectsRuledOut
		case len(f.Paths) > 0:
			return !slices.ContainsFunc(f.Paths, func(path string) bool { return fieldpath.Overlap(path, suspect.Path) })
		}
		// The finding names no field to compare with this change. So blame the change only if an admission plugin made it, and no rerun has
		// ruled it out as the cause.
		return c.SuspectsRuledOut || !suspect.ByPlugin()
	}))
}

func pathsOf(fields []judge.ServerEdit) []string {
	var paths []string
	for _, field := range fields {
		if !slices.Contains(paths, field.Path) {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

// collapseResources replaces several paths under one container's resources, such as requests.cpu and limits.cpu, with the path of
// resources itself.
func collapseResources(paths []string) []string {
	var condensed []string
	for _, path := range paths {
		if at := strings.Index(path, ".resources."); at >= 0 {
			parent := path[:at+len(".resources")]
			if slices.ContainsFunc(paths, func(other string) bool { return other != path && fieldpath.Within(other, parent) }) {
				path = parent
			}
		}
		if !slices.Contains(condensed, path) {
			condensed = append(condensed, path)
		}
	}
	return condensed
}

// concerns reports whether the path is, contains or lies inside one of the fields that the finding names.
func (l *loop) concerns(path string) bool {
	return slices.ContainsFunc(l.fields, func(field string) bool { return fieldpath.Overlap(field, path) })
}

// turnWrite describes one write of the loop for the report. If the write changed any of the finding's fields, only those changes are
// shown.
func (x *explainer) turnWrite(l *loop, e *judge.Entry) reports.Write {
	w := x.write(e)
	changes := changesOf(e)
	if relevant := slices.DeleteFunc(slices.Clone(changes), func(c fieldpath.Change) bool { return !l.concerns(c.Path.String()) }); len(relevant) > 0 {
		changes = relevant
	} else if e.Subresource != "" && e.Actor.Role == trace.Stock && (e.Reason != "" || len(changes) > 1) {
		changes = nil // for a built-in controller's status write, the report shows the controller's stated reason in place of the fields
	}
	w.Changes, w.Server = nil, x.blamedChanges(l, e)
	for _, change := range changes[:min(len(changes), maxChanges)] {
		// Do not list a change as the writer's if w.Server already lists it as made by the API server or admission.
		shown := x.change(e.Key, change)
		if !slices.ContainsFunc(w.Server, func(server reports.ServerChange) bool { return server.Change == shown }) {
			w.Changes = append(w.Changes, shown)
		}
	}
	return w
}

func (x *explainer) blamedChanges(l *loop, e *judge.Entry) (changes []reports.ServerChange) {
	if len(l.blamed) == 0 || e.Refusal != nil {
		return nil
	}
	for _, server := range judge.ServerChanges(e) {
		if slices.Contains(l.blamed, server.Edit) {
			changes = append(changes, reports.ServerChange{By: server.Edit.Stage, Change: x.change(e.Key, server.Change)})
		}
	}
	return changes
}

func (l *loop) writers() []reports.Writer {
	var writers []reports.Writer
	add := func(writer reports.Writer) {
		if writer.Name != "" && !slices.Contains(writers, writer) {
			writers = append(writers, writer)
		}
	}
	add(writerOf(l.Origin.Actor))
	for _, e := range l.Writes {
		add(writerOf(e.Actor))
		add(reports.Writer{Role: reports.Admission, Name: e.RefusedBy})
	}
	for _, field := range l.blamed {
		add(reports.Writer{Role: reports.Admission, Name: field.Stage})
	}
	return writers
}

// mayBeRotation reports whether a field that changes on a timer may be meant to, as when a token is rotated. It is false if the field
// changes more than once a second, or if reruns proved that a change by the API server causes the loop.
func (l *loop) mayBeRotation() bool {
	return l.Type == reports.Churn && l.usualTrigger() == trace.ByTimer && l.period() >= time.Second && len(l.cause.ServerEdits) == 0
}

// allowance returns the Go source of a harness.Allowance to suggest for the finding, or "" for none. In a scenario, only futile writes and
// changes on a timer get a suggestion, since other loops should be fixed. On a real cluster every finding gets one, since the loop may be
// in somebody else's controller.
func (l *loop) allowance(realCluster bool) string {
	acceptable := l.Type != reports.Growth && (l.Type == reports.Futile || l.mayBeRotation() || l.Periodic || l.deletesByAge())
	if !acceptable && !realCluster {
		return ""
	}
	scopes := []string{"Finding: reports." + strings.ToUpper(string(l.Type[:1])) + string(l.Type[1:]), fmt.Sprintf("Kind: %q", l.Key.Kind.Kind)}
	if l.Others == 0 && realCluster && l.Key.Namespace != "" {
		scopes = append(scopes, fmt.Sprintf("Namespace: %q", l.Key.Namespace))
	}
	if l.Others == 0 {
		scopes = append(scopes, fmt.Sprintf("Name: %q", l.Key.Name))
	}
	if field := commonParent(l.Paths); field != "" {
		scopes = append(scopes, fmt.Sprintf("Field: %q", field))
	}
	return "harness.Allowance{" + strings.Join(scopes, ", ") + `, Reason: "..."}`
}

func commonParent(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	parent := paths[0]
	for parent != "" && slices.ContainsFunc(paths, func(path string) bool { return !fieldpath.Within(path, parent) }) {
		if strings.HasSuffix(parent, "]") {
			parent = parent[:max(strings.LastIndex(parent, "["), 0)]
		} else {
			parent = parent[:max(strings.LastIndex(parent, "."), 0)]
		}
	}
	return parent
}

var closureNumber = regexp.MustCompile(`(\.func\d+|\.\d+|-range\d+)+$`)

// fingerprint identifies a finding in a baseline. It leaves out object names, line numbers and
// blamed fields, which change with the seed, with unrelated edits, or with the search for the cause.
func (l *loop) fingerprint() string {
	parts := []string{string(l.Type), l.Key.Kind.String(), l.Origin.Actor.Name, l.Origin.Actor.Controller,
		closureNumber.ReplaceAllString(l.Origin.Site.Function, "")}
	if len(l.Paths) > 0 {
		parts = append(parts, fieldpath.WithoutItems(l.Paths[0]))
	}
	if l.Type == reports.Unmet {
		_, name, _ := strings.Cut(l.Step, ", ")
		parts = append(parts, name)
	}
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
