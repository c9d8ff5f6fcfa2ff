package watch_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/internal/live/watch"
	"github.com/kubesettle/kubesettle/reports"
)

const password = "tR7-kq92Lm-xP4zW"

// fakeCluster is an API server that serves ConfigMaps and Secrets, and forbids Pods. streams holds response bodies by resource: each
// new watch request gets the next one.
type fakeCluster struct {
	mu       sync.Mutex
	streams  map[string][]string
	requests []string
}

func (c *fakeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource, watching := path.Base(r.URL.Path), r.URL.Query().Has("watch")
	c.mu.Lock()
	c.requests = append(c.requests, fmt.Sprint(r.Method, " ", resource, " ", r.URL.Query().Get("resourceVersion"), " ", r.Header.Get("Accept")))
	lists, streams := len(c.requests), c.streams[resource]
	if watching && len(streams) > 0 {
		c.streams[resource] = streams[1:]
	}
	c.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case resource == "api":
		fmt.Fprint(w, `{"versions":["v1"]}`)
	case resource == "apis":
		fmt.Fprint(w, `{"groups":[]}`)
	case resource == "v1":
		const can = `"namespaced":true,"verbs":["list","watch"]`
		fmt.Fprintf(w, `{"groupVersion":"v1","resources":[{"name":"configmaps","kind":"ConfigMap","shortNames":["cm"],%s},{"name":"secrets","kind":"Secret",%[1]s},{"name":"pods","kind":"Pod",%[1]s}]}`, can)
	case resource == "pods":
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":403,"reason":"Forbidden","message":"pods is forbidden"}`)
	case resource == "namespaces" && c.streams["no namespace"] != nil:
		fmt.Fprint(w, `{"items":[]}`)
	case !watching:
		fmt.Fprintf(w, `{"metadata":{"resourceVersion":"list-%d"},"items":[{}]}`, lists)
	case len(streams) > 1:
		_, _ = io.WriteString(w, streams[0])
	default:
		_, _ = io.WriteString(w, strings.Join(streams, ""))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
}

// run watches the fake cluster until the given number of loops have been found, and returns the result.
func (c *fakeCluster) run(t *testing.T, loops int, kinds ...string) (*reports.Result, error) {
	server := httptest.NewServer(c)
	defer server.Close()
	ctx, stop := context.WithTimeout(t.Context(), 5*time.Minute)
	defer stop()
	options := watch.Options{Namespace: "shop", Kinds: kinds}
	var pending sync.WaitGroup
	pending.Add(loops + 1)
	options.Started, options.Found = func(int) { pending.Done() }, func(string) { pending.Done() }
	go func() {
		pending.Wait()
		stop()
	}()
	return watch.Run(ctx, &rest.Config{Host: server.URL}, options)
}

// fightEvents returns the watch events of two field managers that take turns to write. They all fall within one
// second, so the times in managedFields do not change.
func fightEvents(object func(turn int, manager string) string) (events string) {
	for turn := range 200 {
		events += fmt.Sprintf(`{"type":"MODIFIED","object":%s}`+"\n", object(turn, []string{"first", "second"}[turn%2]))
	}
	return events
}

func managedFieldsEntry(manager, fields string) string {
	return fmt.Sprintf(`{"manager":%q,"operation":"Update","time":"2026-03-01T10:00:00Z","fieldsV1":{"f:data":%s}}`, manager, fields)
}

func expectContains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("it does not say %q:\n%s", word, text)
		}
	}
}

func TestItGoesOnPastExpiredWatchesAndForbiddenKinds(t *testing.T) {
	t.Parallel()
	c := &fakeCluster{streams: map[string][]string{"configmaps": {
		`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"bookmark"}}}`,
		`{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired"}}`,
		fightEvents(func(_ int, manager string) string {
			return fmt.Sprintf(`{"metadata":{"namespace":"shop","name":"settings","managedFields":[%s]},"data":{"mode":%q}}`, managedFieldsEntry(manager, `{"f:mode":{}}`), manager)
		}),
	}}}
	result, err := c.run(t, 1)
	if err != nil {
		t.Fatal(err)
	}
	expectContains(t, result.String(), "fight over ConfigMap shop/settings", "Field  data.mode", "1  first ", "2  second ", "were not judged: pods", "was missed: configmaps")
	if requests := strings.Join(c.requests, "\n"); strings.Count(requests, "GET configmaps bookmark") != 1 || strings.Count(requests, "GET configmaps list-") != 2 {
		t.Errorf("it should resume once, and list again once:\n%s", requests)
	}
}

func TestTheWriterOfARemovalIsPresumed(t *testing.T) {
	t.Parallel()
	c := &fakeCluster{streams: map[string][]string{"configmaps": {fightEvents(func(turn int, _ string) string {
		managers, data := managedFieldsEntry("kubectl-create", `{"f:by":{}}`)+","+managedFieldsEntry("wiper", `{"f:own":{}}`), ""
		if turn%2 == 0 {
			managers, data = managers+","+managedFieldsEntry("filler", `{"f:mode":{}}`), `,"mode":"on"`
		}
		return fmt.Sprintf(`{"metadata":{"namespace":"shop","name":"settings","managedFields":[%s]},"data":{"by":"me","own":"x"%s}}`, managers, data)
	})}}}
	result, err := c.run(t, 1, "cm")
	if err != nil {
		t.Fatal(err)
	}
	expectContains(t, result.String(), "1  wiper ", "its writer is presumed", "leave data.mode to filler")
}

func TestOfSecretsItAsksOnlyForTheMetadata(t *testing.T) {
	t.Parallel()
	c := &fakeCluster{streams: map[string][]string{"secrets": {fightEvents(func(turn int, manager string) string {
		return fmt.Sprintf(`{"metadata":{"namespace":"shop","name":"db","annotations":{"copy":"%s %d"},"managedFields":[%s]}}`, password, turn%2, managedFieldsEntry(manager, `{"f:key":{}}`))
	})}}}
	result, err := c.run(t, 1, "Secret")
	var saved strings.Builder
	if err != nil || result.Write(&saved, reports.JSON) != nil || strings.Contains(saved.String(), password) {
		t.Fatalf("%v\n%s", err, &saved)
	}
	expectContains(t, result.String(), "fight over Secret shop/db")
	for _, request := range c.requests {
		if !strings.HasPrefix(request, "GET ") || strings.Contains(request, "secrets") && (!strings.Contains(request, ";as=PartialObjectMetadata") || strings.Contains(request, ",")) {
			t.Errorf("it sent %s", request)
		}
	}
}

func TestWhatCannotBeWatchedIsAnError(t *testing.T) {
	if _, err := (&fakeCluster{streams: map[string][]string{"no namespace": {}}}).run(t, 0); err == nil || !strings.Contains(err.Error(), `no namespace "shop"`) {
		t.Errorf("a namespace that is not there gives %v", err)
	}
	for kind, want := range map[string]string{"pods": "no kind can be watched: pods is forbidden", "secrts": "did you mean secrets?", "events": "are not judged"} {
		if _, err := new(fakeCluster).run(t, 0, kind); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", kind, err)
		}
	}
}
