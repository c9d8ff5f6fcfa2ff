package apiserver

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Server is a simulated Kubernetes API server. It starts no goroutines: each request runs on the caller's goroutine.
type Server struct {
	options         Options
	version         version.Info
	release         *release
	store           *store.Store
	customResources atomic.Pointer[catalog]
	random          seededRandom
	// eventRandom is a separate random source for Events. Event recorders write from their own
	// goroutines, whose timing must not change the generated names of other objects.
	eventRandom seededRandom

	// mu serialises commits and the opening of watches. It is never held during
	// admission or conversion.
	mu       sync.Mutex
	watchers []*watcher
	closed   bool
	// serviceRevision is the revision of the last change to any Service.
	serviceRevision atomic.Uint64
}

// New returns a Server with the objects that a new cluster starts with.
func New(options Options) (*Server, error) {
	info, err := versionInfo(options.Version)
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, version: info, store: store.New()}
	minor, _ := strconv.Atoi(info.Minor) // versionInfo formatted Minor from an int, so this cannot fail.
	s.release = releaseOf(min(minor, defaultMinor))
	s.random.source = rand.New(rand.NewPCG(options.Seed, 0x6b756265))
	s.eventRandom.source = rand.New(rand.NewPCG(options.Seed, 0x6576656e))
	s.setCustomResources(newCatalog(nil))
	s.bootstrap()
	return s, nil
}

// Reader returns direct read access to the stored objects, without HTTP or RBAC.
func (s *Server) Reader() controller.Reader { return s.store }

// Touch gives an object a new resourceVersion and sends watchers a MODIFIED event, which makes
// controllers reconcile it. Nothing else changes, and Options.Record is not called.
func (s *Server) Touch(key trace.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.store.Entry(key); entry != nil {
		s.broadcast(s.put(&store.Entry{Key: key, Object: clone(entry.Object), Size: entry.Size}))
	}
}

// Close ends all open watches. A watch that is opened later ends at once.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, w := range s.watchers {
		w.stop()
	}
	s.watchers = nil
}

func (s *Server) setCustomResources(custom *catalog) {
	s.customResources.Store(custom)
	s.store.SetKinds(slices.Concat(s.release.storedKinds, custom.kinds()))
}

func (s *Server) reportUnsupported(ctx context.Context, refused bool, format string, args ...any) {
	if s.options.Unsupported != nil {
		s.options.Unsupported(trace.OriginFrom(ctx), fmt.Sprintf(format, args...), refused)
	}
}

// seededRandom is the seeded source of UIDs and names.
type seededRandom struct {
	mu     sync.Mutex
	source *rand.Rand
}

func (s *Server) randomFor(object runtime.Object) *seededRandom {
	if object.GetObjectKind().GroupVersionKind().Kind == "Event" {
		return &s.eventRandom
	}
	return &s.random
}

func (r *seededRandom) uid() types.UID {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, r.source.Uint64()), r.source.Uint64())
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80 // Set the version and variant bits of a version 4 UUID.
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
}

// suffix returns a random suffix for generateName. It uses Kubernetes' alphabet, which has no vowels.
func (r *seededRandom) suffix() string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	r.mu.Lock()
	defer r.mu.Unlock()
	var suffix [5]byte
	for i := range suffix {
		suffix[i] = alphabet[r.source.IntN(len(alphabet))]
	}
	return string(suffix[:])
}
