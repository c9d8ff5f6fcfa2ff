// Package learn watches how a real cluster changes objects, and writes a platform file: YAML rules that make the simulator change them in
// the same way.
//
// The input is a set of samples, from an audit log or from dry runs. A sample is an object as it was sent, and as the cluster stored it.
// The differences that stock Kubernetes causes are ignored, and the rest are grouped by field. Each group becomes a mutation in the file,
// with conditions that exclude the objects which the cluster left alone.
package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// Platform is the result of learning from a cluster: a platform file, and a summary for the user.
type Platform struct {
	// File is the YAML of the platform file. The Gaps are repeated in a comment at its top.
	File []byte
	// Observed counts the writes that were examined for changes that stock Kubernetes would not make.
	Observed int
	// Learned describes each rule of the file in one line.
	Learned []string
	// Gaps say what could not be learned, and what is assumed in its place.
	Gaps []string
	// Blind is true if it is unknown how the cluster would change some object, as when a dry run was refused or the log has no bodies.
	Blind bool
}

// sample holds an object before and after the real cluster changed it, either in admission or through a controller.
type sample struct {
	kind schema.GroupVersionKind
	// operation is Create or Update for a change made in admission. It is empty for a change that a controller made later.
	operation admission.Operation
	at        time.Time
	// namespace and name identify the object as the operator wrote it. A dry run may have had to use another namespace or name, so the
	// metadata in sample.before and sample.after can differ from these.
	namespace, name string
	// groupName is the object's name or, if the name is generated, its generateName followed by "*". So all the Pods of one ReplicaSet
	// have the same groupName.
	groupName string
	// isVariation marks a sample from an extra dry run, in which the object was deliberately altered, for example by removing its labels.
	// Such samples show what the cluster's change depends on, such as a label that a webhook selects.
	isVariation bool

	// "admitted" is the object that the client sent, after Kubernetes' defaulting and built-in admission, as a webhook would receive it.
	// "before" is a copy of it, and "after" is the stored object. Those two are compared, so they omit generated fields such as uid.
	admitted, before, after map[string]any
	// authorOf returns the webhook or controller that made a given change to the object.
	authorOf func(change) author
	// delay is the time between the previous write to the object and the controller's change. It is 0 for admission.
	delay time.Duration

	features map[string]string
}

// author is the webhook, admission plugin or controller that made a change.
type author struct {
	name string
	// getsUpdates is whether the webhook is known to be called for updates of the kind.
	getsUpdates bool
}

const (
	webhookPrefix = "webhook "
	// These names are used for changes by the ServiceAccount and LimitRanger admission plugins. The simulator has both plugins, but not
	// the real cluster's ServiceAccounts and LimitRanges, so their changes must be learned too.
	serviceAccountAuthor = "the cluster's ServiceAccount"
	limitRangeAuthor     = "the cluster's LimitRange"
	// unknownAuthor is the name used when it is unknown who made a change. For example, audit logs name no admission plugin.
	unknownAuthor = "cluster admission"
)

func (s *sample) sent() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: s.before}
}

func (s *sample) wasRenamedOrMoved() bool {
	return s.sent().GetNamespace() != s.namespace || s.sent().GetName() != s.name
}

func (s *sample) String() string {
	return s.kind.Kind + " " + strings.TrimPrefix(s.namespace+"/"+s.groupName, "/")
}

// learner collects the input for a platform file: objects as they were before and after the cluster changed them. It also collects notes
// for the user about what could not be learned.
type learner struct {
	secrets *redact.Secrets
	samples []*sample
	// gaps holds notes for the user on what could not be learned. Each key is a note's text, and its value lists the objects concerned.
	gaps map[string][]string
	// unknownOutcomes holds the text of each note that means "we could not see what the cluster does to this object", as after a refused
	// dry run. These notes are also keys of l.gaps.
	unknownOutcomes []string
}

func newLearner(secrets *redact.Secrets) *learner {
	return &learner{secrets: secrets, gaps: map[string][]string{}}
}

// noteGap adds a note for the user on something that could not be learned about subject, an object or a field. Subjects whose notes have
// the same text are printed on one line.
func (l *learner) noteGap(subject, format string, args ...any) {
	const maxSubjects = 100
	text := fmt.Sprintf(format, args...)
	if subjects := l.gaps[text]; len(subjects) < maxSubjects && !slices.Contains(subjects, subject) {
		l.gaps[text] = append(subjects, subject)
	}
}

// noteUnknownOutcome adds a note for the user that we could not see what the cluster does to an object, as after a refused dry run.
// Unlike noteGap, it also causes Platform.Blind to be set.
func (l *learner) noteUnknownOutcome(subject, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); l.gaps[text] == nil {
		l.unknownOutcomes = append(l.unknownOutcomes, text)
	}
	l.noteGap(subject, format, args...)
}

// gapLines returns the notes on what could not be learned, one line each. The notes in l.unknownOutcomes, such as those about refused
// dry runs, come first.
func (l *learner) gapLines() (lines []string) {
	others := slicesx.Filter(slices.Sorted(maps.Keys(l.gaps)), func(text string) bool { return !slices.Contains(l.unknownOutcomes, text) })
	for _, text := range append(slices.Sorted(slices.Values(l.unknownOutcomes)), others...) {
		if subjects := joinFirstFew(slices.Sorted(slices.Values(l.gaps[text]))); subjects != "" {
			text = subjects + ": " + text
		}
		lines = append(lines, oneLine(l.secrets.Scrub(text)))
	}
	return lines
}

// joinFirstFew lists the first few of many names.
func joinFirstFew(names []string) string {
	const shown = 4
	if len(names) > shown+1 {
		return strings.Join(names[:shown], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}

// oneLine makes text from a cluster safe for a YAML comment and for a terminal.
func oneLine(text string) string {
	quoted := fmt.Sprintf("%.600q", strings.Join(strings.Fields(text), " "))
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted[1 : len(quoted)-1])
}

// buildPlatform builds the platform file from the collected samples. source names the cluster or log that they came from.
func (l *learner) buildPlatform(source string) (*Platform, error) {
	slices.SortStableFunc(l.samples, func(a, b *sample) int {
		return cmp.Or(cmp.Compare(a.kind.String(), b.kind.String()), a.at.Compare(b.at))
	})
	type population struct {
		kind        schema.GroupKind
		byAdmission bool
	}
	populations, order := slicesx.GroupBy(l.samples, func(s *sample) population { return population{s.kind.GroupKind(), s.operation != ""} })
	var mutations []*mutation
	for _, key := range order {
		mutations = append(mutations, l.mutationsOf(populations[key])...)
	}
	file := buildFile(mutations, oneLine(l.secrets.Scrub(source)))
	if err := l.replay(file, mutations); err != nil {
		return nil, err
	}
	platform := &Platform{Learned: file.summary(), Gaps: l.gapLines(), Blind: len(l.unknownOutcomes) > 0}
	for _, s := range l.samples {
		if !s.isVariation {
			platform.Observed++
		}
	}
	var err error
	platform.File, err = file.encode(platform.Gaps)
	return platform, err
}

// distinct calls valueOf on each item, and returns the results sorted and without duplicates.
func distinct[T any, V cmp.Ordered](items []T, valueOf func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = valueOf(item)
	}
	slices.Sort(values)
	return slices.Compact(values)
}
