package fuzz

import (
	"context"
	"crypto/sha256"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
)

const (
	// handoverVariable is the environment variable that names a folder shared by the processes of go test -fuzz. Worker processes save
	// failing or slow cases there, and the parent process runs them once fuzzing stops.
	handoverVariable = "KUBESETTLE_FUZZ_HANDOVER"
	// inputTime is how long a worker process spends on one input, since Go kills a worker that takes ten seconds.
	inputTime = 7 * time.Second
)

// Target makes f a target for go test -fuzz. Go then guides the search by code coverage, and decides its length and parallelism. A
// failure is shrunk and saved once fuzzing has stopped. A plain go test replays the saved cases.
func Target(f *testing.F, base harness.Scenario, options ...Option) {
	f.Helper()
	// Default to FailFast: go test -fuzz has no end by default, so a search that kept going would never report its failures.
	c, err := campaignFor(f, base, append([]Option{FailFast()}, options...))
	if err != nil {
		f.Fatalf("kubesettle: the search could not run: %v", err)
	}
	ctx := context.Background()
	c.progress = nil
	// Build the mutator, which generates variations of the scenario, on first use. It needs the objects that the operator creates, which
	// are known only once the scenario has run.
	lazyMutator := sync.OnceValue(func() *mutator {
		m := newMutator(c.loadedScenario, c.varied)
		m.lateCasesAllowed = true
		return m
	})
	f.Add([]byte{})
	if flagText("test.fuzzworker") == "true" {
		if _, err := c.runScenario(ctx); err != nil {
			f.Fatalf("kubesettle: the search could not run: %v", err)
		}
		c.chooseFirstRunLength(ctx)
		f.Fuzz(func(t *testing.T, input []byte) {
			c.judgeInWorker(t, lazyMutator().decode(input), os.Getenv(handoverVariable))
		})
		return
	}

	result, err := c.runScenarioAndSavedCases(ctx)
	if err != nil {
		f.Fatalf("kubesettle: the search could not run: %v", err)
	}
	if result != nil || !c.shouldContinue() {
		// There is nothing to fuzz, because the scenario itself or a saved case has already ended the search. go test requires a target that
		// never calls f.Fuzz to fail or be skipped. So skip it if it has not failed, as when the baseline lists the failure.
		defer func() {
			if !f.Failed() {
				f.Skip("kubesettle: there is nothing to search until that is fixed")
			}
		}()
	} else {
		handover := prepareFuzzing(f)
		c.chooseFirstRunLength(ctx)
		// This is the parent process of go test -fuzz. Here Go calls the fuzz function only for the inputs in testdata, and leaves
		// generated inputs to the worker processes.
		f.Fuzz(func(_ *testing.T, input []byte) { c.judgeCase(ctx, lazyMutator().decode(input)) })
		handedOver, err := casefile.Load(handover)
		if err != nil {
			f.Fatalf("kubesettle: reading what the workers found: %v", err)
		}
		for _, s := range handedOver {
			c.judgeCase(ctx, s.Case)
		}
		if f.Failed() && !c.failed() {
			f.Log("kubesettle: the failure did not repeat outside the worker")
			return
		}
	}
	if result == nil {
		if len(c.failures) == 0 {
			c.notes = append(c.notes, "these figures leave out the cases of go test -fuzz, which counts its own")
		}
		result = c.report()
	}
	gotest.ShowLog(f, c.log())
	gotest.Conclude(f, result, result.Verdict, result)
}

// prepareFuzzing returns the folder in which worker processes leave failing or slow cases, or "" without -fuzz.
func prepareFuzzing(f *testing.F) string {
	if flagText("test.fuzz") == "" {
		return ""
	}
	// Turn Go's minimising off, or it would spend up to a minute on each input that it finds interesting.
	given := false
	flag.Visit(func(set *flag.Flag) { given = given || set.Name == "test.fuzzminimizetime" })
	if !given {
		_ = flag.Set("test.fuzzminimizetime", "0s") // if a Go release lacks the flag, fuzzing is only slower
	}
	folder := f.TempDir()
	f.Setenv(handoverVariable, folder)
	return folder
}

// judgeCase runs one variation of the scenario with the scenario's own Limits. It confirms each failure by a rerun, shrinks the case and
// saves it.
func (c *campaign) judgeCase(ctx context.Context, k casefile.Case) {
	if k.IsZero() || !c.shouldContinue() {
		return
	}
	t := c.runCase(ctx, k, runOptions{})
	if c.count(ctx, t); t.err == nil && c.firstNewFailure(t) != nil {
		c.confirmFailures(ctx, failingCase{t, c.runCase(ctx, k, c.firstRunOptions())})
	}
}

// judgeInWorker runs one case in a worker process of go test -fuzz, and fails t if a rerun confirms a failure. It saves a failing or slow
// case in a shared folder (handover), where the parent process picks it up once fuzzing stops.
func (c *campaign) judgeInWorker(t *testing.T, k casefile.Case, handover string) {
	if k.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), inputTime)
	defer cancel()
	leave := func() {
		if _, err := casefile.Save(handover, "suspect", "", k); err != nil {
			t.Errorf("kubesettle: handing a case over: %v\n%s", err, k)
		}
	}
	for _, s := range c.rerunUndecided(ctx, []*trial{c.firstRunOf(ctx, c.offerToHelpers([]casefile.Case{k}), 0)}) {
		f := c.firstNewFailure(s.trial)
		if s.findingInFirstRun(f) == nil && c.reproduce(ctx, k, f) == nil {
			continue
		}
		if leave(); !c.keepGoing && !c.inBaseline(c.resultOf(ctx, s.trial, f, false).Findings[0]) {
			t.Fatalf("%s on %s; the report follows once the case has been shrunk", f.Type, f.Key)
		}
		c.accountedFor = append(c.accountedFor, f)
	}
	// If this worker process ran out of time for the case, save the case for the parent process to run once fuzzing stops.
	if ctx.Err() != nil && c.slowCasesHandedOver < maxSlowCasesHandedOver {
		c.slowCasesHandedOver++
		leave()
	}
	if reason := c.tooFewCasesReason(0); reason != "" && c.judged+c.discarded >= maxCasesUnderShort {
		t.Fatalf("kubesettle: %s", reason)
	}
}

// maxSlowCasesHandedOver is how many timed-out cases a worker process of go test -fuzz may pass on to the parent process to run.
const maxSlowCasesHandedOver = 8

const (
	// The bytes from go test -fuzz are split into chunks, each of which encodes one change to the scenario. A byte of mutationStartByte or
	// more starts a new chunk, so inserting or removing bytes in one chunk leaves the later ones as they were.
	mutationStartByte = 0xc0
	maxMutations      = 16
)

// decode turns the bytes from go test -fuzz into a case. It splits them into chunks (see mutationStartByte), and applies one
// mutation for each. A chunk's first byte chooses the mutation, and the whole chunk seeds its random choices.
func (m *mutator) decode(input []byte) (c casefile.Case) {
	for mutations := 0; len(input) > 0 && mutations < maxMutations; mutations++ {
		length := 1 + slices.IndexFunc(input[1:], func(b byte) bool { return b >= mutationStartByte })
		if length == 0 {
			length = len(input)
		}
		c = m.mutations[int(input[0])%len(m.mutations)](rand.New(rand.NewChaCha8(sha256.Sum256(input[:length]))), c)
		input = input[length:]
	}
	return c
}
