package conformance_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
)

// scriptRunner sends the requests of one script in testdata/requests to one server.
type scriptRunner struct {
	t          *testing.T
	server     endpoint
	namespace  string
	normalizer compare.Normalizer
	saved      map[string]any
	// nextEvent reads from the last watch that was opened.
	nextEvent func() (json.RawMessage, error)
}

var (
	patchTypes = map[string]types.PatchType{
		"MERGE": types.MergePatchType, "STRATEGIC": types.StrategicMergePatchType, "JSONPATCH": types.JSONPatchType, "APPLY": types.ApplyYAMLPatchType,
	}
	acceptAliases = map[string]string{
		"":             runtime.ContentTypeJSON,
		"protobuf":     runtime.ContentTypeProtobuf,
		"table":        "application/json;as=Table;g=meta.k8s.io;v=v1",
		"metadata":     "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
		"metadatalist": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
	}
	referencePattern = regexp.MustCompile(`\$\{[^}]+\}`)
)

func runScript(t *testing.T, server endpoint, s script) []compare.Answer {
	p := &scriptRunner{t: t, server: server, namespace: s.namespace(), saved: map[string]any{}}
	server.addNamespace(t, p.namespace)
	answers := make([]compare.Answer, len(s.steps))
	for i, step := range s.steps {
		p.normalizer.Sent([]byte(step.text))
		answer, err := p.step(parseRequest(referencePattern.ReplaceAllStringFunc(step.text, p.resolve)))
		if err != nil {
			t.Fatalf("%s: %v", step.location, err)
		}
		answers[i] = answer
	}
	return answers
}

// resolve expands a reference in a request script. ${name.path} becomes that field of the response that was saved under name. A number,
// such as ${123}, becomes that many x's, to test length limits.
func (p *scriptRunner) resolve(reference string) string {
	name := reference[2 : len(reference)-1]
	if length, err := strconv.Atoi(name); err == nil {
		return strings.Repeat("x", length)
	}
	value, _, _ := unstructured.NestedFieldNoCopy(p.saved, strings.Split(name, ".")...)
	return fmt.Sprint(value)
}

func (p *scriptRunner) step(r scriptRequest) (compare.Answer, error) {
	if r.verb == "EVENTS" {
		return p.events(r.target)
	}
	response, body, err := p.exchange(r)
	// A real server's caches and built-in controllers lag behind a write. So repeat the request until the response contains the text that
	// the script gave in its "until" option, and no longer says that storage is initializing.
	early := func() bool {
		return !bytes.Contains(body, []byte(r.options["until"])) || bytes.Contains(body, []byte("storage is (re)initializing"))
	}
	for deadline := time.Now().Add(30 * time.Second); err == nil && early() && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
		response, body, err = p.exchange(r)
	}
	if err != nil {
		return compare.Answer{}, err
	}
	var decoded any
	if name := r.options["save"]; name != "" && json.Unmarshal(body, &decoded) == nil {
		p.saved[name] = decoded
	}
	answer := p.normalizer.Answer(response.StatusCode, body)
	answer.Warnings = compare.Warnings(response.Header)
	return answer, nil
}

// exchange sends one request. It returns the response's body as JSON, even if the server sent YAML or protobuf.
func (p *scriptRunner) exchange(r scriptRequest) (*http.Response, []byte, error) {
	request, err := p.request(r)
	if err != nil {
		return nil, nil, err
	}
	response, err := p.server.transport.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	if r.verb == "WATCH" && response.StatusCode == http.StatusOK {
		p.t.Cleanup(func() { response.Body.Close() })
		p.nextEvent = eventReader(response)
		return response, nil, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		body, err = toJSON(response.Header.Get("Content-Type"), body)
	}
	return response, body, err
}

func (p *scriptRunner) request(r scriptRequest) (*http.Request, error) {
	method, media, path := r.verb, runtime.ContentTypeJSON, p.path(r.target)
	body, err := encodeBody(r.body)
	if err != nil {
		return nil, err
	}
	switch patchType, isPatch := patchTypes[r.verb]; {
	case isPatch:
		method, media = http.MethodPatch, string(patchType)
	case r.verb == "WATCH":
		method = http.MethodGet
		path += "&watch=true&timeoutSeconds=30"
	case r.verb == "EDIT":
		method = http.MethodPut
		read, _, _ := strings.Cut(path, "?")
		_, current := p.server.send(p.t, http.MethodGet, strings.TrimSuffix(read, "/finalize"), "", nil)
		body, err = jsonpatch.MergePatch(current, body)
	}
	if r.options["type"] == "protobuf" && err == nil {
		media = runtime.ContentTypeProtobuf
		body, err = toProtobuf(body)
	} else {
		media = cmp.Or(r.options["type"], media)
	}
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.server.host+path, bytes.NewReader(body))
	if err == nil {
		accept := cmp.Or(acceptAliases[r.options["accept"]], r.options["accept"])
		request.Header = http.Header{"Content-Type": {media}, "Accept": {accept}, "User-Agent": {cmp.Or(r.options["agent"], "writer/v1.0")}}
		if user := r.options["as"]; user != "" {
			request.Header.Set(authenticationv1.ImpersonateUserHeader, user)
			request.Header[authenticationv1.ImpersonateGroupHeader] = strings.Fields(strings.ReplaceAll(r.options["groups"], ",", " "))
		}
	}
	return request, err
}

// path expands a target that starts with a built-in resource's plural to its full URL path,
// in the script's namespace.
func (p *scriptRunner) path(target string) string {
	if !strings.Contains(target, "?") {
		target += "?"
	}
	plural := target[:strings.IndexAny(target, "/?")]
	for _, resource := range apiserver.Resources() {
		if resource.Plural == plural {
			return collectionRoot(resource.Kind.GroupVersion(), resource.Namespaced, p.namespace) + target
		}
	}
	return target
}

func encodeBody(text string) ([]byte, error) {
	if raw, ok := strings.CutPrefix(text, "`"); ok || text == "" {
		return []byte(strings.ReplaceAll(strings.TrimSuffix(raw, "`"), `\n`, "\n")), nil
	}
	return yaml.YAMLToJSON([]byte(text))
}

// events reads count watch events, or fewer if the watch ends first.
func (p *scriptRunner) events(count string) (compare.Answer, error) {
	wanted, err := strconv.Atoi(count)
	if err != nil {
		return compare.Answer{}, err
	}
	events := []json.RawMessage{}
	for p.nextEvent != nil && len(events) < wanted {
		event, err := p.nextEvent()
		if err != nil {
			event, p.nextEvent = json.RawMessage(strconv.Quote(err.Error())), nil
		}
		events = append(events, event)
	}
	body, err := json.Marshal(events)
	return p.normalizer.Answer(http.StatusOK, body), err
}
