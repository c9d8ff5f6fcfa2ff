package fuzz

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
)

// The fuzzer runs cases in parallel in helper processes. Goroutines would not do, since an operator may keep state in package variables.
//
// A helper process is a copy of the test binary. It runs the same test until the test calls the fuzzer, and then does short runs of the
// cases that it is sent. The main process reruns any case with a new outcome, so helpers change only the speed of a search.

const (
	// Helper processes start after startHelpersAfter cases, and only in a search of at least minCasesForHelpers.
	// A shorter search would gain nothing.
	startHelpersAfter, minCasesForHelpers = 40, 200
	// helperExitTimeout is how long a helper process gets to run its test's clean-up before it is killed.
	helperExitTimeout = time.Minute
)

// startFolder is the working directory at process start. Helper processes start there, since the test may have changed directory.
var startFolder, _ = os.Getwd()

// helperRequest asks a helper process to screen one fuzz case, by running it once with lowered limits.
type helperRequest struct {
	Case           []byte
	ShortRunLevel  int
	FirstRunLength runLength
	Start          time.Time
}

// helperResponse is a helper process's result for one run. Two runs with the same Signature ended in the same way.
type helperResponse struct {
	Signature, Refusal string
	Features           []feature
}

func helperResponseOf(t *trial) *helperResponse {
	if t.refused() {
		return &helperResponse{Refusal: t.err.Error()}
	}
	signature := fmt.Sprint(len(t.failures), t.err, t.hasSchedule)
	if d := t.doubt; d != nil {
		signature += fmt.Sprint(d.Limit, inconclusiveCause(t))
	}
	for _, f := range t.warnings {
		signature += codeLocationOf(f)
	}
	for _, f := range t.otherFindings {
		signature += fmt.Sprint(f.Type, f.Key.Kind, f.Origin.Actor, callStackKey(f.Origin.Site), f.Paths)
		if f.Failure != nil {
			signature += f.Failure.Message
		}
		for _, e := range f.Cycle {
			if e.Refusal != nil {
				signature += e.Refusal.Message
			}
		}
	}
	return &helperResponse{Signature: signature, Features: t.features}
}

// scenarioHash identifies the scenario, so that the main process can check that a helper process has loaded the same one.
func (c *campaign) scenarioHash() string {
	sum := sha256.New()
	for _, o := range c.plan.Objects {
		_ = json.NewEncoder(sum).Encode(o.Object) // cannot fail, as the object was decoded from JSON
	}
	return fmt.Sprintf("%x %d %v %d", sum.Sum(nil), c.base.Seed, c.scenarioPlatforms(), len(c.plan.Steps))
}

// serveAsHelper is a helper process's main loop. It runs each case that the main process sends, until the pipe closes.
func (c *campaign) serveAsHelper(ctx context.Context) error {
	if _, err := c.runScenario(ctx); err != nil {
		return err
	}
	requests, responses := json.NewDecoder(os.NewFile(3, "questions")), json.NewEncoder(os.NewFile(4, "answers"))
	for err := responses.Encode(c.scenarioHash()); err == nil; {
		var request helperRequest
		if err := requests.Decode(&request); err != nil {
			return err
		}
		k, decodeErr := casefile.Decode("the case", request.Case)
		if decodeErr != nil {
			return decodeErr
		}
		c.base.Start, c.shortRunLevel, c.firstRunLength = request.Start, request.ShortRunLevel, request.FirstRunLength
		err = responses.Encode(helperResponseOf(c.runCase(ctx, k, c.firstRunOptions())))
	}
	return errors.New("the search has ended")
}

// helpers are a search's helper processes: copies of the test binary that run cases on other cores.
type helpers struct {
	// batches holds one channel for each helper process, on which it is offered cases to run.
	batches []chan *batch
	stop    context.CancelFunc
	running sync.WaitGroup
}

func (c *campaign) startHelpers(count int) *helpers {
	ctx, stop := context.WithCancel(context.Background())
	h := &helpers{stop: stop}
	scenarioHash := c.scenarioHash()
	for range count {
		batches := make(chan *batch, 1)
		h.batches = append(h.batches, batches)
		// The error is ignored: if a helper process fails, the main process runs the cases itself.
		h.running.Go(func() { _ = runHelper(ctx, c.test, c.name, scenarioHash, batches) })
	}
	return h
}

func (h *helpers) close() {
	if h != nil {
		h.stop()
		h.running.Wait()
	}
}

func runHelper(ctx context.Context, test, search, scenarioHash string, batches <-chan *batch) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	helperRequests, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	defer requests.Close()
	responses, helperResponses, err := os.Pipe()
	if err != nil {
		return errors.Join(err, helperRequests.Close())
	}
	defer responses.Close()
	// Pass on the user's flags, but no -test flags that would make the helper write a profile or a result.
	arguments := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(argument string) bool {
		return strings.HasPrefix(argument, "-test.") && !strings.HasPrefix(argument, "-test.short")
	})
	command := exec.CommandContext(ctx, self, append([]string{"-test.run=" + gotest.Pattern(test, "^")}, arguments...)...)
	command.Dir, command.Env = startFolder, append(os.Environ(), gotest.HelperVariable+"="+search)
	command.ExtraFiles, command.WaitDelay = []*os.File{helperRequests, helperResponses}, helperExitTimeout
	command.Cancel = func() error { return errors.Join(requests.Close(), responses.Close()) }
	if err := errors.Join(command.Start(), helperRequests.Close(), helperResponses.Close()); err != nil {
		return err
	}
	err = sendCasesToHelper(ctx, json.NewEncoder(requests), json.NewDecoder(responses), scenarioHash, batches)
	requests.Close()
	return errors.Join(err, command.Wait())
}

func sendCasesToHelper(ctx context.Context, requests *json.Encoder, responses *json.Decoder, scenarioHash string, batches <-chan *batch) error {
	var theirs string
	if err := responses.Decode(&theirs); err != nil || theirs != scenarioHash {
		return errors.Join(err, errors.New("the helper has no such scenario"))
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case b := <-batches:
			// Helper processes take cases from the end of the batch, while the main process takes them from the start.
			for i := len(b.cases) - 1; i >= 0; i-- {
				if b.claimed[i].Swap(true) {
					continue
				}
				var response *helperResponse
				err := requests.Encode(helperRequest{casefile.Encode("", b.cases[i]), b.shortRunLevel, b.firstRunLength, b.start})
				if err == nil {
					err = responses.Decode(&response)
				}
				if b.responses[i] <- response; err != nil {
					return err
				}
			}
		}
	}
}

// batch holds cases that were generated together. Each case is run by whichever process, main or helper, claims it first.
type batch struct {
	cases          []casefile.Case
	shortRunLevel  int
	firstRunLength runLength
	start          time.Time
	claimed        []atomic.Bool
	responses      []chan *helperResponse
}

func (c *campaign) offerToHelpers(cases []casefile.Case) *batch {
	b := &batch{cases: cases, shortRunLevel: c.shortRunLevel, firstRunLength: c.firstRunLength, start: c.base.Start, claimed: make([]atomic.Bool, len(cases))}
	for range cases {
		b.responses = append(b.responses, make(chan *helperResponse, 1))
	}
	if c.helpers == nil {
		return b
	}
	for _, batches := range c.helpers.batches {
		select {
		case <-batches: // Drop the previous batch, which the helper never took.
		default:
		}
		batches <- b
	}
	return b
}

// firstRunOf returns the result of the short run of case i in the batch. It uses a helper process's result if the API server rejected the
// case, or if this process has seen the same outcome before. Otherwise it runs the case in this process.
func (c *campaign) firstRunOf(ctx context.Context, b *batch, i int) *trial {
	var response *helperResponse
	if b.claimed[i].Swap(true) {
		select {
		case response = <-b.responses[i]:
		case <-ctx.Done():
		}
	}
	if response != nil && response.Refusal != "" {
		return &trial{Case: b.cases[i], err: apierrors.NewBadRequest(response.Refusal)}
	}
	if response != nil && b.shortRunLevel == c.shortRunLevel && c.trialsBySignature[response.Signature] != nil {
		t := *c.trialsBySignature[response.Signature]
		t.Case, t.features = b.cases[i], response.Features
		return &t
	}
	t := c.runCase(ctx, b.cases[i], c.firstRunOptions())
	if c.helpers != nil && t.err == nil && len(t.failures) == 0 {
		c.trialsBySignature[helperResponseOf(t).Signature] = &trial{otherFindings: t.otherFindings, doubt: t.doubt, hasSchedule: t.hasSchedule}
	}
	return t
}
