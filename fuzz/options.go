package fuzz

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

// Option adjusts a search. An Option made from bad arguments fails the search that uses it.
type Option func(*settings)

// Dimension is one of the things that a search varies.
type Dimension string

// The dimensions that a search can vary. [Only] chooses among them.
const (
	// Specs varies the fields of the scenario's objects, and adds copies of its custom resources.
	Specs Dimension = "specs"
	// Clusters adds platforms, such as Istio, to the scenario's own.
	Clusters Dimension = "clusters"
	// Histories adds events after the cluster has settled: edits, deletions, restarts, upgrades, and outside changes to the
	// operator's child objects. It also runs a second replica of the operator.
	Histories Dimension = "histories"
	// Schedules varies the seed, and injects cache lag, conflicts, server errors and crashes.
	Schedules Dimension = "schedules"
)

var dimensions = []Dimension{Specs, Clusters, Histories, Schedules}

// Progress is the state of a search.
type Progress struct {
	// Cases counts the cases that were judged, and Discarded those that the API server rejected.
	Cases, Discarded int
	// SetAside counts the cases that neither passed nor failed, because the run was inconclusive or the operator was stuck. Failures
	// counts the different root causes found so far.
	SetAside, Failures int
	// Behaviors counts the different types of write that the operator has made.
	Behaviors int
	Elapsed   time.Duration
	// Shrinking is true when a failing case has been confirmed, and is about to be reduced to the smallest case that still fails.
	Shrinking bool
}

// String describes the state on one line.
func (p Progress) String() string {
	line := fmt.Sprintf("%s: %d judged, %d discarded, %d set aside, %d kinds of write, %d failing",
		p.Elapsed.Round(time.Second), p.Cases, p.Discarded, p.SetAside, p.Behaviors, p.Failures)
	if p.Shrinking {
		line += "; shrinking a failure"
	}
	return line
}

// Cases limits the number of generated cases. The default is 1,500, or 40 with a binary or on the real clock. Under -short the
// limit is at most 100. With zero, only saved cases are replayed.
func Cases(n int) Option {
	return func(s *settings) {
		s.require(n >= 0, "the number of cases is %d, and cannot be negative", n)
		s.cases = &n
	}
}

// Time limits how long the search runs, in real time, and lifts the default limit on cases. Shrinking a failure takes extra time.
func Time(d time.Duration) Option {
	return func(s *settings) {
		s.require(d >= time.Millisecond, "the time to search for is %s; give a positive one with a unit, such as 30s", d)
		s.time = d
	}
}

// Seed sets the random seed, so that the same cases are generated each time. The default is the scenario's Seed.
func Seed(seed uint64) Option { return func(s *settings) { s.seed = &seed } }

// Workers runs n cases at once in this process, so the code under test must keep no package-level state. Without this option,
// [Check] uses the other cores by starting copies of the test binary. Workers(1) turns that off.
func Workers(n int) Option {
	return func(s *settings) {
		s.require(n >= 1, "the number of workers is %d, and must be at least 1", n)
		s.workers, s.workersGiven = n, true
	}
}

// Shard splits a search into count parts, as for parallel CI jobs, and runs the part with the given number, from 1. The parts try
// different cases from the same seed. [Cases] and [Time] apply to each part.
func Shard(number, count int) Option {
	return func(s *settings) {
		s.require(1 <= number && number <= count, "there is no shard %d of %d; shards are numbered from 1", number, count)
		s.shard, s.shards = number-1, count
	}
}

// KeepGoing continues the search after a failure, and reports one finding for each root cause. This is the
// default, except for [Target].
func KeepGoing() Option { return func(s *settings) { s.keepGoing = true } }

// FailFast ends the search at the first failure that is not in the baseline. A failure of a saved case or of the
// unchanged scenario counts too.
func FailFast() Option { return func(s *settings) { s.keepGoing = false } }

// Baseline lists known findings, which appear in the result but do not stop the search. By default, [Check] and [Target] read the
// baseline from -kubesettle.baseline.
func Baseline(known *reports.Baseline) Option { return func(s *settings) { s.baseline = known } }

// OnProgress calls report after every case, from one goroutine.
func OnProgress(report func(Progress)) Option { return func(s *settings) { s.progress = report } }

// SaveIn names the folder whose cases are replayed first, and in which failures
// are saved. For [Check] and [Target] the default is testdata/kubesettle/<test>.
// With "", which is the default for [Run], nothing is replayed or saved.
func SaveIn(folder string) Option { return func(s *settings) { s.folder = &folder } }

// Rerun sets the command that a report gives for repeating a failure. The argument saved is the file that holds the
// failing case, or "". The default reruns the Go test.
func Rerun(command func(saved string) string) Option { return func(s *settings) { s.rerun = command } }

// Only varies just the given dimensions, and leaves the others as the scenario has them.
func Only(varied ...Dimension) Option {
	return func(s *settings) {
		s.require(len(varied) > 0, "Only needs at least one of %v", dimensions)
		for _, dimension := range varied {
			s.require(slices.Contains(dimensions, dimension), "%q cannot be varied; choose from %v", dimension, dimensions)
		}
		s.varied = slices.Clone(varied)
	}
}

// Platforms sets the platform behaviours that cases may add to the cluster, in place of the built-in list. They may be your own.
// With no arguments, the cluster stays as the scenario has it.
func Platforms(behaviors ...platform.Behavior) Option {
	return func(s *settings) { s.platforms = append([]platform.Behavior{}, behaviors...) }
}

// FailOn makes [reports.Stuck] or [reports.Unmet] findings fail the search, as endless writes and panics do.
func FailOn(types ...reports.FindingType) Option {
	return func(s *settings) {
		for _, t := range types {
			s.require(t == reports.Stuck || t == reports.Unmet || slices.Contains(endlessWriteFindings, t), "%q is not a type of finding", t)
		}
		s.failOn = append(s.failOn, types...)
	}
}

// Pin stops the search from changing the given fields, or anything within them. A path has no list indexes or keys, so
// "spec.sidecars.image" means the image of every sidecar. To pin a field in one kind only, put the kind first: "App:spec.image".
// "App:" pins every field of that kind.
func Pin(paths ...string) Option {
	return func(s *settings) {
		for _, path := range paths {
			s.fields = append(s.fields, fieldOption{path: path})
		}
	}
}

// Values lists the only values to try for a field, besides the scenario's own. Put the simplest first. A value is anything that
// marshals to the field's JSON. See [Pin] for the path.
func Values[T any](path string, values ...T) Option {
	return func(s *settings) {
		s.require(len(values) > 0, "Values(%q) lists none; to keep the field as it is, use Pin", path)
		option := fieldOption{path: path}
		for _, value := range values {
			option.values = append(option.values, value)
		}
		s.fields = append(s.fields, option)
	}
}

// Generate supplies a field's values. The function should use random as its only source of randomness, so that the
// same seed gives the same search. See [Pin] for the path.
func Generate[T any](path string, generate func(random *rand.Rand) T) Option {
	return func(s *settings) {
		s.require(generate != nil, "the function of Generate(%q) is nil", path)
		s.fields = append(s.fields, fieldOption{path: path, generate: func(random *rand.Rand) any { return generate(random) }})
	}
}

// fieldOption is one use of Pin, Values or Generate. With neither values nor generate, the field is pinned.
type fieldOption struct {
	path     string
	values   []any
	generate func(*rand.Rand) any
}

// endlessWriteFindings lists the types of finding that mean endless writes. The fuzzer always treats them as failures.
var endlessWriteFindings = []reports.FindingType{reports.Recreate, reports.Fight, reports.Growth, reports.Churn, reports.Futile}

// settings holds a search's options. A pointer field is nil if its option was not given.
type settings struct {
	cases         *int
	time          time.Duration
	seed          *uint64
	workers       int
	workersGiven  bool
	baseline      *reports.Baseline
	shard, shards int
	keepGoing     bool
	progress      func(Progress)
	folder        *string
	rerun         func(saved string) string
	varied        []Dimension
	platforms     []platform.Behavior
	failOn        []reports.FindingType
	fields        []fieldOption
	err           error
}

func newSettings(options []Option) (*settings, error) {
	s := &settings{workers: 1, shards: 1, keepGoing: true, varied: dimensions, failOn: slices.Clone(endlessWriteFindings)}
	for _, option := range options {
		if option != nil {
			option(s)
		}
	}
	return s, s.err
}

func (s *settings) require(holds bool, format string, args ...any) {
	if !holds {
		s.err = errors.Join(s.err, fmt.Errorf(format, args...))
	}
}
