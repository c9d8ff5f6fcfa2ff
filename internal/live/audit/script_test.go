package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/reports"
)

type auditLevel string

const (
	metadata        auditLevel = "Metadata"
	request         auditLevel = "Request"
	requestResponse auditLevel = "RequestResponse"
)

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
)

var epoch = time.Date(2026, time.March, 1, 10, 0, 0, 0, time.UTC)

// script is a list of requests to a cluster, from which an audit log can be written at any audit level.
type script struct {
	calls     []*call
	namespace string
	random    *rand.Rand
}

type call struct {
	at                                        time.Duration
	user, verb, resource, subresource, source string
	namespace, name                           string
	// These describe how the object changes. patch is the client's own change, and admission is a further change made during admission.
	// Both are merge patches. webhook is the JSON Patch that a mutating webhook returned.
	patch, admission, webhook string
	generated, graceful       bool
	errorCode                 int
}

func newScript() *script { return &script{namespace: "shop", random: rand.New(rand.NewPCG(1, 2))} }

// addCall adds a request. line has the form "user verb resource name", as in "operator update deployments.apps/status web". The user
// "ci@helm" means the user ci with the user agent helm.
func (s *script) addCall(at time.Duration, line, change string, args ...any) *call {
	words := strings.Fields(line)
	c := &call{at: at, user: words[0], verb: words[1], namespace: s.namespace, name: words[3], patch: fmt.Sprintf(cmp.Or(change, "{}"), args...)}
	c.resource, c.subresource, _ = strings.Cut(words[2], "/")
	s.calls = append(s.calls, c)
	return c
}

// every calls its callback n times, and passes it times that are one period apart, give or take 2%.
func (s *script) every(period time.Duration, n int, turn func(t time.Duration, i int)) {
	for i := range n {
		turn(time.Duration(i+1)*period+s.jitter(period/50), i)
	}
}

// atRandomIntervals calls its callback n times, with random gaps between the times that it passes. Each gap is a fixed minimum (least)
// plus an exponentially distributed time with the given mean.
func (s *script) atRandomIntervals(least, mean time.Duration, n int, turn func(t time.Duration, i int)) {
	var t time.Duration
	for i := range n {
		t += least + time.Duration(s.random.ExpFloat64()*float64(mean))
		turn(t, i)
	}
}

// rateLimited calls write for several objects in rotation, one every gap, like a client that is held back by its rate limiter.
func (s *script) rateLimited(gap time.Duration, objects, rounds int, write func(t time.Duration, name string, round int)) {
	for i := range objects * rounds {
		write(time.Duration(i)*gap+s.jitter(gap/20), fmt.Sprint("w", i%objects), i/objects)
	}
}

// cronJob adds the requests with which the CronJob controller creates n Jobs, one per period. It calls run shortly after each create.
func (s *script) cronJob(period time.Duration, n int, run func(t time.Duration, i int)) {
	for i := range n {
		t := time.Duration(i+1)*period + s.jitter(100*ms)
		s.addCall(t, fmt.Sprint("kube:cronjob-controller create jobs.batch nightly-", 29000000+int(t/minute)), `{"metadata":{"ownerReferences":[{"kind":"CronJob","name":"nightly"}]}}`)
		run(t+2*second+s.jitter(3*second), i)
	}
}

func (s *script) jitter(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d)))
}

// suffix returns a random name suffix like those that generateName adds.
func (s *script) suffix() string {
	const letters = "bcdfghjklmnpqrstvwxz2456789"
	suffix := []byte("-")
	for range 5 {
		suffix = append(suffix, letters[s.random.IntN(len(letters))])
	}
	return string(suffix)
}

// startPod adds the requests with which the scheduler binds a Pod and the kubelet reports it Running.
func (s *script) startPod(t time.Duration, pod string) {
	s.addCall(t+20*ms, "system:kube-scheduler create pods/binding "+pod, "")
	s.addCall(t+400*ms, "system:node:a patch pods/status "+pod, `{"status":{"phase":"Running"}}`)
}

// deletePod adds the requests of a running Pod's graceful deletion. The user deletes it at t, and the kubelet removes it at t+grace.
func (s *script) deletePod(t, grace time.Duration, user, pod string) {
	s.addCall(t, user+" delete pods "+pod, "").graceful = true
	s.addCall(t+grace-10*ms, "system:node:a patch pods/status "+pod, `{"status":{"phase":"Succeeded"}}`)
	s.addCall(t+grace, "system:node:a delete pods "+pod, "")
}

var kinds = map[string]string{"widgets": "Widget", "applications": "Application"}

// fakeServer answers calls as kube-apiserver would.
type fakeServer struct {
	level   auditLevel
	objects map[string][]byte
	version int
}

func mustMergePatch(object []byte, patch string) []byte {
	object, err := jsonpatch.MergePatch(object, []byte(patch))
	if err != nil {
		panic(patch + ": " + err.Error())
	}
	return object
}

func (s *fakeServer) auditEventFor(c *call) map[string]any {
	resource, group, _ := strings.Cut(c.resource, ".")
	key, code, user, agent := c.resource+"/"+c.namespace+"/"+c.name, 200, c.user, "manager/v0.0.0"
	if account, isStock := strings.CutPrefix(user, "kube:"); isStock {
		user, agent = "system:serviceaccount:kube-system:"+account, "kube-controller-manager/v1.34.3"
	} else if strings.HasPrefix(user, "system:node:") {
		agent = "kubelet/v1.34.3"
	} else if _, program, ok := strings.Cut(user, "@"); ok {
		agent = program + "/v1.0.0"
	}
	ref := map[string]any{"resource": resource, "apiGroup": group, "apiVersion": "v1", "subresource": c.subresource, "namespace": c.namespace, "name": c.name}
	old := s.objects[key]
	if old == nil || c.verb == "create" && c.subresource == "" {
		old = fmt.Appendf(nil, `{"kind":%q,"metadata":{"name":%q,"namespace":%q}}`, kinds[resource], c.name, c.namespace)
		if c.generated {
			old, ref["name"] = mustMergePatch(old, fmt.Sprintf(`{"metadata":{"generateName":%q}}`, c.name[:len(c.name)-5])), ""
		}
		if c.verb != "create" {
			s.version++
			old = mustMergePatch(old, fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"}}`, s.version))
		}
	}
	sent := mustMergePatch(old, c.patch)
	stored, annotations := mustMergePatch(sent, cmp.Or(c.admission, "{}")), map[string]string{}
	if c.webhook != "" {
		patch, _ := jsonpatch.DecodePatch([]byte(c.webhook))
		stored, _ = patch.ApplyWithOptions(stored, &jsonpatch.ApplyOptions{EnsurePathExistsOnAdd: true})
		annotations["mutation.webhook.admission.k8s.io/round_0_index_0"] = `{"configuration":"policy","webhook":"policy.example.com","mutated":true}`
		if s.level != metadata {
			annotations["patch.webhook.admission.k8s.io/round_0_index_0"] = `{"patch":` + c.webhook + `}`
		}
	}
	if jsonpatch.Equal(old, stored) && c.verb != "create" {
		stored = old
	} else {
		s.version++
		stored = mustMergePatch(stored, fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"}}`, s.version))
	}
	switch c.verb {
	case "create":
		if code = 201; c.generated {
			sent = mustMergePatch(sent, `{"metadata":{"name":null}}`)
		}
	case "update":
		ref["resourceVersion"] = rawjson.Text(old, "metadata", "resourceVersion")
	case "patch":
		sent = []byte(c.patch)
	}
	status := map[string]any{"code": code}
	switch {
	case c.errorCode != 0:
		status = map[string]any{"code": c.errorCode, "reason": map[int]string{403: "Forbidden", 409: "AlreadyExists", 422: "Invalid"}[c.errorCode], "message": c.admission}
		stored = []byte(`{"kind":"Status"}`)
	case c.verb == "create" && c.subresource != "":
		stored = []byte(`{"kind":"Status"}`)
	case c.verb == "delete" && !c.graceful:
		delete(s.objects, key)
	default:
		s.objects[key] = stored
	}
	event := map[string]any{
		"kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": s.level, "auditID": strconv.Itoa(int(c.at)) + key, "stage": "ResponseComplete", "verb": c.verb,
		"requestURI": "/apis/" + key, "user": map[string]any{"username": user, "groups": []string{"system:serviceaccounts", "system:authenticated"}}, "userAgent": agent,
		"sourceIPs": []string{cmp.Or(c.source, "10.0.0.1")}, "objectRef": ref, "responseStatus": status, "annotations": annotations,
		"requestReceivedTimestamp": epoch.Add(c.at).Format(metav1.RFC3339Micro), "stageTimestamp": epoch.Add(c.at + ms).Format(metav1.RFC3339Micro),
	}
	if s.level != metadata {
		event["requestObject"] = json.RawMessage(sent)
	}
	if s.level == requestResponse {
		event["responseObject"] = json.RawMessage(stored)
	}
	return event
}

func (s *script) writeLog(out io.Writer, l auditLevel) {
	slices.SortStableFunc(s.calls, func(a, b *call) int { return cmp.Compare(a.at, b.at) })
	server, encoder := &fakeServer{level: l, objects: map[string][]byte{}}, json.NewEncoder(out)
	for _, c := range s.calls {
		if err := encoder.Encode(server.auditEventFor(c)); err != nil {
			panic(err)
		}
	}
}

func (s *script) log(l auditLevel) []byte {
	var log bytes.Buffer
	s.writeLog(&log, l)
	return log.Bytes()
}

func judgeLogs(t testing.TB, config window.Config, logs ...[]byte) *reports.Result {
	t.Helper()
	return judgeLogsWith(t, New(), config, logs...)
}

func judgeLogsWith(t testing.TB, a *Audit, config window.Config, logs ...[]byte) *reports.Result {
	t.Helper()
	defer a.Close()
	for _, log := range logs {
		if err := a.Read(t.Context(), "log", bytes.NewReader(log)); err != nil {
			t.Fatal(err)
		}
	}
	result, err := a.Judge(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return result
}
