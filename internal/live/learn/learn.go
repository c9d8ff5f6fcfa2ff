// Package learn writes a platform file from what a real cluster did to objects.
//
// An audit log or a dry run gives samples: an object as it was sent, and as the cluster left it.
// What stock Kubernetes does is taken out of both. The changes that remain are grouped by field.
// Each group becomes a mutation, with conditions that exclude the samples which did not get it.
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
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// Platform is what was learned.
type Platform struct {
	// File is the platform file. It has the Gaps as comments.
	File []byte
	// Observed counts the writes that were compared with stock Kubernetes.
	Observed int
	// Learned has a line for each rule.
	Learned []string
	// Gaps say what could not be learned, and what is assumed in its place.
	Gaps []string
	// Blind is set if the cluster's answer to some write is unknown.
	Blind bool
}

// sample is one write, before and after the cluster changed it.
type sample struct {
	kind schema.GroupVersionKind
	// operation is empty if a controller made the change.
	operation admission.Operation
	at        time.Time
	// namespace and name are the object's in the scenario. A dry run may have used another namespace or name, and
	// before and after then hold those.
	namespace, name string
	// groupName is the object's name, or its generateName followed by "*". So it is shared by the writes of one
	// object, and by the Pods of one template.
	groupName string
	// isVariation marks an altered copy of an object, which is sent only to see what a change depends on.
	isVariation bool

	// admitted is the object as a webhook receives it. before and after are the sent and the stored object, both
	// without what Kubernetes itself adds.
	admitted, before, after map[string]any
	// authorOf names who made a change.
	authorOf func(change) author
	// delay is how long a controller took.
	delay time.Duration

	features map[string]string
}

// author is a webhook or a controller.
type author struct {
	name string
	// getsUpdates is whether the webhook is known to be called for updates of the kind.
	getsUpdates bool
}

const (
	webhookPrefix = "webhook "
	// These authors stand for default admission plugins, which act on objects that only the real cluster has.
	serviceAccountAuthor = "the cluster's ServiceAccount"
	limitRangeAuthor     = "the cluster's LimitRange"
	// unknownAuthor stands for admission policies and plugins, which no record names.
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

// learner gathers samples, and what is missing from them.
type learner struct {
	secrets *redact.Secrets
	samples []*sample
	// gaps maps each note about what was not learned to the objects that it concerns.
	gaps map[string][]string
	// unknownOutcomes holds the notes about writes whose outcome is unknown.
	unknownOutcomes []string
}

func newLearner(secrets *redact.Secrets) *learner {
	return &learner{secrets: secrets, gaps: map[string][]string{}}
}

// noteGap records something that could not be learned about the named object or field. Notes with the same text share
// a line.
func (l *learner) noteGap(subject, format string, args ...any) {
	const maxSubjects = 100
	text := fmt.Sprintf(format, args...)
	if subjects := l.gaps[text]; len(subjects) < maxSubjects && !slices.Contains(subjects, subject) {
		l.gaps[text] = append(subjects, subject)
	}
}

// noteUnknownOutcome records a note about a write for which the cluster's response is unknown. That sets Platform.Blind.
func (l *learner) noteUnknownOutcome(subject, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); l.gaps[text] == nil {
		l.unknownOutcomes = append(l.unknownOutcomes, text)
	}
	l.noteGap(subject, format, args...)
}

// gapLines returns the notes on what was not learned. Those about writes with an unknown outcome come first.
func (l *learner) gapLines() (lines []string) {
	others := filter(slices.Sorted(maps.Keys(l.gaps)), func(text string) bool { return !slices.Contains(l.unknownOutcomes, text) })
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

// buildPlatform turns the samples into a file. source says where they came from.
func (l *learner) buildPlatform(source string) (*Platform, error) {
	slices.SortStableFunc(l.samples, func(a, b *sample) int {
		return cmp.Or(cmp.Compare(a.kind.String(), b.kind.String()), a.at.Compare(b.at))
	})
	type population struct {
		kind        schema.GroupKind
		byAdmission bool
	}
	populations, order := groupBy(l.samples, func(s *sample) population { return population{s.kind.GroupKind(), s.operation != ""} })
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

// groupBy also returns the keys, in the order in which they were first met.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) (groups map[K][]T, order []K) {
	groups = map[K][]T{}
	for _, item := range items {
		key := keyOf(item)
		if groups[key] == nil {
			order = append(order, key)
		}
		groups[key] = append(groups[key], item)
	}
	return groups, order
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// distinct returns the values that the items have, sorted.
func distinct[T any, V cmp.Ordered](items []T, valueOf func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = valueOf(item)
	}
	slices.Sort(values)
	return slices.Compact(values)
}
