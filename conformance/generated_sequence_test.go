package conformance_test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
)

const noOpUpdate = "no-op update"

// exchange is one write of a generated object, with a server's answer.
type exchange struct {
	name string
	// mustSucceed means that the server must accept the write. Other writes need only get the same answer from both servers.
	mustSucceed bool
	answer      compare.Answer
}

// sequence is the series of writes that one generated object goes through on one server, from create to delete.
type sequence struct {
	t      *testing.T
	server endpoint
	kind   kubegen.Kind
	// protobuf is whether the generated bodies are sent as protobuf. Otherwise they are sent as JSON.
	protobuf bool

	normalizer compare.Normalizer
	stored     client.Object
	exchanges  []exchange
}

// runSequence creates a random object on one server, and then writes it in each of the ways that controllers do. It returns the server's
// answers. The same seed makes the same edits, so that the answers of the real and the simulated server can be compared.
func runSequence(t *testing.T, server endpoint, kind kubegen.Kind, seed uint64) []exchange {
	t.Helper()
	stream := uint64(crc32.ChecksumIEEE([]byte(kind.String())))
	g := kubegen.Gen{Source: kubegen.Seeded(stream<<32 + seed), Gated: true}
	s := &sequence{t: t, server: server, kind: kind, protobuf: seed%2 == 1}

	manifest := g.Object(kind, namespaceFor(kind), fmt.Sprint("generated-", seed))
	if !s.write("create", true, http.MethodPost, s.collection(), manifest) {
		return s.exchanges
	}

	path := s.collection() + "/" + manifest.GetName()
	s.write(noOpUpdate, true, http.MethodPut, path+"?fieldManager=editor", s.stored)

	// A controller that sends its original manifest again leaves out every field that the
	// server added. The server does not always accept that.
	if seed%4 < 2 {
		resent := manifest.DeepCopyObject().(client.Object)
		resent.SetResourceVersion(s.stored.GetResourceVersion())
		s.write("resend", false, http.MethodPut, path+"?fieldManager=creator", resent)
	} else {
		s.write("apply", false, http.MethodPatch, path+"?fieldManager=applier&force=true", manifest)
	}

	if s.write("update", true, http.MethodPut, path+"?fieldManager=editor", g.Update(kind, s.stored, "")) {
		s.write(noOpUpdate, true, http.MethodPut, path+"?fieldManager=editor", s.stored)
	}
	for _, name := range kind.Subresources() {
		s.write(name, name != "resize", http.MethodPut, path+"/"+name+"?fieldManager=observer", g.Update(kind, s.stored, name))
	}
	s.record("delete", true, http.MethodDelete, path, runtime.ContentTypeJSON, nil)
	return s.exchanges
}

func (s *sequence) collection() string {
	return collectionRoot(s.kind.GroupVersion(), s.kind.Namespaced, namespaceFor(s.kind)) + s.kind.Resource
}

// write sends an object, and reports whether it was accepted.
func (s *sequence) write(name string, valid bool, method, path string, object client.Object) bool {
	s.t.Helper()
	contentType, body := s.encode(method, object)
	answer, accepted := s.record(name, valid, method, path, contentType, body)
	if accepted {
		s.stored = s.kind.Empty()
		if err := json.Unmarshal(answer, s.stored); err != nil {
			s.t.Fatal(err)
		}
	}
	return accepted
}

func (s *sequence) encode(method string, object client.Object) (contentType string, body []byte) {
	s.t.Helper()
	var err error
	switch {
	case method == http.MethodPatch:
		contentType = string(types.ApplyYAMLPatchType)
		body, err = json.Marshal(object)
	case s.protobuf:
		contentType = runtime.ContentTypeProtobuf
		body, err = runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object)
	default:
		contentType = runtime.ContentTypeJSON
		body, err = json.Marshal(object)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return contentType, body
}

func (s *sequence) record(name string, valid bool, method, path, contentType string, body []byte) (raw []byte, accepted bool) {
	s.t.Helper()
	code, raw := s.server.send(s.t, method, path, contentType, body)
	answer := s.normalizer.Answer(code, raw)
	s.exchanges = append(s.exchanges, exchange{name, valid, answer})
	return raw, !answer.Refused()
}
