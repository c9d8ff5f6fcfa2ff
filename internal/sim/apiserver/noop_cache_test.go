package apiserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// switchablePlugin is an admission plugin that sets a label, and refuses the
// write if refusal is set. The test changes both between requests.
type switchablePlugin struct{ label, refusal string }

func (*switchablePlugin) Name() string { return "moody" }

func (m *switchablePlugin) Mutate(_ context.Context, request *admission.Request) error {
	request.Object.SetLabels(map[string]string{"mood": m.label})
	return nil
}

func (m *switchablePlugin) Validate(context.Context, *admission.Request) error {
	if m.refusal != "" {
		return errors.New(m.refusal)
	}
	return nil
}

// describeWrite renders a write as text, so that two writes can be compared. It omits managedFields from the intermediate copies of the
// object, such as the copy after defaulting. Those copies may come from the server's cache of no-op requests, with old timestamps.
func describeWrite(w *trace.Write) string {
	text := fmt.Sprintln(w.Verb, w.Revision, w.RefusedBy, string(must(marshalJSON(w.After))))
	for _, stage := range w.Stages {
		after := clone(stage.After)
		after.SetManagedFields(nil)
		text += fmt.Sprintln(stage.Name, string(must(marshalJSON(after))))
	}
	return text
}

func TestARepeatedRequestGetsTheAnswerOfTheWholePipeline(t *testing.T) {
	const template = `"selector":{"matchLabels":{"app":"a"}},"template":{"metadata":{"labels":{"app":"a"}},"spec":{"containers":[{"name":"app","image":"app:1"}]}}`
	const aDeployment, aWidget = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"a"},`, `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"a"},`
	requests := []struct{ method, path, media, body string }{
		{"PATCH", deployments + "/a?fieldManager=one&force=true", applyPatchType, aDeployment + `"spec":{"replicas":2,` + template + `}}`},
		{"PATCH", widgets + "/a?fieldManager=one&force=true", applyPatchType, aWidget + `"spec":{"color":"red"}}`},
		{"PUT", deployments + "/a", "application/json", aDeployment + `"spec":{` + template + `}}`},
		{"PATCH", deployments + "/a", strategicPatchType, `{"spec":{"revisionHistoryLimit":null}}`},
		{"PATCH", deployments + "/a?dryRun=All", mergePatchType, `{"spec":{"replicas":2}}`},
		{"PATCH", widgets + "/a", mergePatchType, `{"spec":{"size":null},"status":{"size":3}}`},
		{"PATCH", widgets + "/a/status", mergePatchType, `{"spec":{"size":null},"status":{"size":3}}`},
		{"PATCH", widgets + "/a", mergePatchType, `{"spec":{"unknown":1}}`},
	}
	synctest.Test(t, func(t *testing.T) {
		plugin := &switchablePlugin{label: "calm"}
		var servers [2]*fixture
		for i := range servers {
			servers[i] = newFixture(t, Options{})
			servers[i].create(parseDefinition(widgetDefinition))
			servers[i].options.Admission = []admission.Plugin{plugin}
		}
		random, shortcuts := rand.New(rand.NewPCG(1, 2)), 0
		request := requests[0]
		for round := range 250 {
			if round < 2 {
				request = requests[round]
			} else if random.IntN(8) == 0 {
				request = requests[random.IntN(len(requests))]
			}
			switch plugin.refusal = ""; random.IntN(12) {
			case 0:
				plugin.label = fmt.Sprint("mood-", round)
			case 1:
				plugin.refusal = "not now"
			}
			time.Sleep(700 * time.Millisecond)
			var got [2]string
			for i, f := range servers {
				// The API server caches its work on a repeated request that changes nothing, and the cache must not alter the answer.
				// Server 0 gets identical repeats. Server 1 gets more trailing spaces in the body each round, so it always misses its cache.
				r := must(http.NewRequestWithContext(t.Context(), request.method, request.path, strings.NewReader(request.body+strings.Repeat(" ", i*round))))
				r.Header.Set("Content-Type", request.media)
				answer := must(f.RoundTrip(r))
				got[i] = fmt.Sprintln(answer.StatusCode, answer.Header["Warning"], string(must(io.ReadAll(answer.Body))))
				_ = answer.Body.Close()
				if got[i] += fmt.Sprintln(len(f.writes)); f.lastWrite().Refusal == nil {
					got[i] += describeWrite(f.lastWrite())
				}
			}
			if diff := cmp.Diff(got[1], got[0]); diff != "" {
				t.Fatalf("round %d, %v:\n%s", round, request, diff)
			}
			if writes := servers[0].writes; round > 0 && writes[len(writes)-1].Asked == writes[len(writes)-2].Asked {
				shortcuts++
			}
		}
		if shortcuts < 30 {
			t.Errorf("only %d requests took the shortcut", shortcuts)
		}
	})
}
