package conformance_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"golang.org/x/net/http2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
	"github.com/kubesettle/kubesettle/conformance/internal/servers"
	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
)

var (
	damagedSeed   = flag.Uint64("damaged.seed", 0, "chooses the objects that the live test damages")
	damagedSample = flag.Uint("damaged.sample", 1, "the live test tries one in so many of its faults")
)

// damagedObjects is how many valid objects of each kind are generated. Their fields are then removed or given bad values, one at a time,
// to compare the two servers' validation.
const damagedObjects = 100

// skippedFields matches the fields that this test leaves alone: apiVersion, kind and most of metadata. They are validated the same way for
// every kind, and the request scripts in testdata already test them.
var skippedFields = regexp.MustCompile(`^/(kind|apiVersion|metadata)$|^/metadata/(?:[^nf]|namespace)`)

// damageComparison compares the validation of the real API server and the simulator. It sends both the same objects as dry runs, each
// with one field removed or set to a value that may be invalid.
type damageComparison struct {
	t               *testing.T
	real, simulated endpoint
	// wanted is given the name of a change to a field, and reports whether to try it. It lets a run try only a sample of the changes.
	wanted      func(name string) bool
	validValues validValues
	tried       map[string]int

	sent, refused, sameCauses, accepted int
}

// compareDamaged damages each field of each kind, by removing it or setting another value, in a create, an update and a status
// update. The real API server and the simulator must agree on whether the result is valid, and on what they would store.
func compareDamaged(t *testing.T, real endpoint) {
	sample := uint32(*damagedSample)
	if testing.Short() {
		sample *= 20
	}
	tryDamaged(t, real, func(name string) bool { return (crc32.ChecksumIEEE([]byte(name))+uint32(*damagedSeed))%sample == 0 })
}

func tryDamaged(t *testing.T, real endpoint, wanted func(name string) bool) {
	real.transport = panicAs500{real.transport}
	comparison := damageComparison{t: t, real: real, simulated: endpointFor(t, servers.Simulator(t)), wanted: wanted, validValues: validValues{}, tried: map[string]int{}}
	kinds := kubegen.Kinds()
	// A field that several kinds share, such as a Pod template, is tested only in the first kind that has it. Shuffle the kinds, so that
	// the seed decides which kind that is.
	rand.New(rand.NewPCG(*damagedSeed, 0)).Shuffle(len(kinds), reflect.Swapper(kinds))
	for _, kind := range kinds {
		comparison.damageKind(kind)
	}
	t.Logf("%d damaged objects, %d of them invalid; the simulator accepts %d of those, and refuses %d for the same causes",
		comparison.sent, comparison.refused, comparison.accepted, comparison.sameCauses)
}

func (d *damageComparison) damageKind(kind kubegen.Kind) {
	namespace := "d-" + namespaceFor(kind)
	d.real.addNamespace(d.t, namespace)
	d.simulated.addNamespace(d.t, namespace)
	collection := collectionRoot(kind.GroupVersion(), kind.Namespaced, namespace) + kind.Resource

	objects, fields := make([]client.Object, damagedObjects), make([][]objectField, damagedObjects)
	for i := range objects {
		g := kubegen.Gen{Source: kubegen.Seeded(*damagedSeed<<32 + uint64(i))}
		objects[i] = g.Object(kind, namespace, fmt.Sprint("damaged-", kind.Version, "-", i))
		objects[i].SetFinalizers(nil)
		fields[i] = d.listFields(objects[i], false)
	}
	for i, object := range objects {
		manifest := d.marshal(object)
		for _, change := range d.untried("create", fields[i], false) {
			patch, err := jsonpatch.DecodePatch(change.patch())
			if err != nil {
				d.t.Fatal(err)
			}
			body, err := patch.Apply(manifest)
			if err != nil {
				d.t.Fatal(err)
			}
			d.compareDryRun(change, http.MethodPost, collection, runtime.ContentTypeJSON, body)
		}
		d.damageStored(kind, collection, object, uint64(i), d.untried("update", fields[i], true))
	}
}

// damageStored creates a valid object on both servers, and compares their answers to dry-run patches that may make it
// invalid. It then deletes the object.
func (d *damageComparison) damageStored(kind kubegen.Kind, collection string, object client.Object, index uint64, updates []damage) {
	const statusObjects = 8
	withStatus := index < statusObjects && slices.Contains(kind.Subresources(), "status")
	if len(updates) == 0 && !withStatus {
		return
	}
	path := collection + "/" + object.GetName()
	stored := d.writeToBoth(kind, http.MethodPost, collection, runtime.ContentTypeJSON, d.marshal(object))
	for _, change := range updates {
		d.compareDryRun(change, http.MethodPatch, path, string(types.JSONPatchType), change.patch())
	}
	if withStatus {
		observed := kubegen.Gen{Source: kubegen.Seeded(*damagedSeed<<32 + index)}.Update(kind, stored, "status")
		status := damage{Op: "add", Path: "/status", Value: asUnstructured(d.t, observed)["status"]}
		stored = d.writeToBoth(kind, http.MethodPatch, path+"/status", string(types.JSONPatchType), status.patch())
		for _, change := range d.untried("status", d.listFields(stored, true), false) {
			d.compareDryRun(change, http.MethodPatch, path+"/status", string(types.JSONPatchType), change.patch())
		}
	}
	d.real.send(d.t, http.MethodDelete, path, runtime.ContentTypeJSON, nil)
	d.simulated.send(d.t, http.MethodDelete, path, runtime.ContentTypeJSON, nil)
}

// listFields lists the fields within an object's status if status is set, and otherwise those outside it.
func (d *damageComparison) listFields(object client.Object, status bool) []objectField {
	goType := reflect.TypeOf(object).Elem()
	fields := fieldsOf(asUnstructured(d.t, object), goType, goType.String(), "")
	fields = slices.DeleteFunc(fields, func(field objectField) bool {
		return skippedFields.MatchString(field.jsonPointer) || strings.HasPrefix(field.jsonPointer, "/status") != status
	})
	for _, field := range fields {
		d.validValues.record(field)
	}
	return fields
}

// untried returns the changes, such as removing a field or giving it a bad value, that have yet to be tried on these fields. Changes are
// tracked separately for each value of write: "create", "update" or "status".
func (d *damageComparison) untried(write string, fields []objectField, onlyWellFormed bool) (chosen []damage) {
	for _, field := range fields {
		// Try each field in up to four objects. A test value is skipped if the object already has that value, so a single object would
		// leave some values untried.
		visitKey := fmt.Sprint(write, field.typePath, field.value == nil)
		if d.tried[visitKey]++; d.tried[visitKey] > 4 {
			continue
		}
		damages, wellFormed := d.validValues.damagesFor(field)
		if onlyWellFormed {
			damages = damages[:wellFormed]
		} else if within := write + " within " + field.typePath; d.tried[within] == 0 {
			d.tried[within]++
			damages = append(damages, d.validValues.nestedDamagesFor(field)...)
		}
		for _, change := range damages {
			if change.name = write + " " + change.name; d.tried[change.name] < change.maxObjects && (!onlyWellFormed || !strings.HasPrefix(change.Path, "/metadata")) {
				d.tried[change.name]++
				chosen = append(chosen, change)
			}
		}
	}
	return chosen
}

// writeToBoth sends a valid write to both servers, and returns what the simulator stored.
func (d *damageComparison) writeToBoth(kind kubegen.Kind, method, path, contentType string, body []byte) client.Object {
	stored := kind.Empty()
	for _, server := range []endpoint{d.real, d.simulated} {
		code, answer := server.send(d.t, method, path, contentType, body)
		stored = kind.Empty()
		if code >= http.StatusBadRequest || json.Unmarshal(answer, stored) != nil {
			d.t.Errorf("%s %s%s: %s", method, server.host, path, answer)
		}
	}
	return stored
}

func (d *damageComparison) compareDryRun(change damage, method, path, contentType string, body []byte) {
	if !d.wanted(change.name) {
		return
	}
	ask := func(server endpoint) compare.Answer {
		var normalizer compare.Normalizer
		return normalizer.Answer(server.send(d.t, method, path+"?dryRun=All", contentType, body))
	}
	want, got := ask(d.real), ask(d.simulated)
	differences := slices.DeleteFunc(compare.Answers(want, got), isFromNewerType)
	if d.sent++; want.Refused() {
		d.refused++
	}
	what := fmt.Sprintf("%s: %s %.160s", change.name, path[strings.LastIndex(path, "/")+1:], change.patch())
	switch {
	case len(differences) == 0:
		if want.Refused() {
			d.sameCauses++
		}
	case want.Code == http.StatusInternalServerError && got.Refused():
	case !want.Refused() && strings.Contains(got.Message, "provided port is not in the valid range"):
		// The two may differ here: the real server checks a node port's range only when it allocates the port, which a dry run skips.
	case want.Refused() && want.Code == got.Code:
		if *showWording {
			d.t.Logf("%s: %s", what, differences[0])
		}
	default:
		if want.Refused() && !got.Refused() {
			d.accepted++
		}
		d.t.Errorf("%s: %s", what, differences[0])
	}
}

func (d *damageComparison) marshal(object client.Object) []byte {
	body, err := json.Marshal(object)
	if err != nil {
		d.t.Fatal(err)
	}
	return body
}

// panicAs500 returns a 500 response when an object makes the real server panic and reset the HTTP/2 stream.
type panicAs500 struct{ http.RoundTripper }

func (s panicAs500) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.RoundTripper.RoundTrip(request)
	if reset := (http2.StreamError{}); errors.As(err, &reset) && reset.Code == http2.ErrCodeInternal {
		return &http.Response{StatusCode: http.StatusInternalServerError, Body: http.NoBody}, nil
	}
	return response, err
}
