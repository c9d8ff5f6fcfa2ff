package judge

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"regexp"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/fieldpath"
	"github.com/kubesettle/kubesettle/internal/trace"
)

var (
	signatureSeed = maphash.MakeSeed()
	// incidental matches what differs between two turns of the same cycle.
	incidental = regexp.MustCompile(timestamp.String() +
		`|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b127(\.\d+){3}|-[bcdfghjklmnpqrstvwxz2456789]{5}\b`)
)

// cycleWatch counts how often the run has made the same changes since it last
// made a new one. Anything new may be a counter on its way to a bound.
type cycleWatch struct {
	known map[uint64]bool
	seen  map[uint64]int // since the last novelty
	first int            // index in the log of the entry after it
	since time.Time
	turns int
	// alarm is the number of turns at which to look again, after a false one.
	alarm int
}

func (c *cycleWatch) reset(e *Entry) {
	clear(c.seen)
	c.first, c.since, c.turns, c.alarm = e.ID, e.Time, 0, 0
}

func (c *cycleWatch) observe(e *Entry) {
	if e.by(trace.Stock) && e.Subresource != "" {
		return // status and bindings only follow the rest
	}
	if c.known == nil {
		c.known, c.seen = map[uint64]bool{}, map[uint64]int{}
	}
	if e.record { // more like objects than ever is growth or progress, but no cycle
		c.reset(e)
		return
	}
	signature, timeOnly := signatureOf(e)
	if !c.known[signature] || timeOnly || e.by(trace.Scenario) {
		c.known[signature] = true
		c.reset(e)
		return
	}
	c.seen[signature]++
	members := 1
	if e.brood.generated() {
		members = e.brood.peak
	}
	c.turns = max(c.turns, c.seen[signature]/members)
}

// signatureOf digests a write without its incidentals. A change of nothing but
// a time has no other content, so it always counts as new.
func signatureOf(e *Entry) (signature uint64, timeOnly bool) {
	var text strings.Builder
	key := e.Key
	if e.brood.generated() {
		key = e.brood.pattern()
	}
	fmt.Fprint(&text, e.Actor, e.Verb, key, e.Removed())
	changes := e.Changes()
	if e.Created() {
		changes = fieldpath.Diff(nil, fieldpath.Fields(e.Asked))
	}
	encoder := json.NewEncoder(&text)
	for _, change := range changes {
		if !isVersion(change.Path) && !change.Path.Under("metadata", "name") {
			text.WriteString(change.Path.String())
			_ = encoder.Encode(change.New) // it came from JSON
		}
	}
	timeOnly = !e.Created() && len(changes) > 0 && all(changes, isTime)
	return maphash.String(signatureSeed, incidental.ReplaceAllString(text.String(), "")), timeOnly
}

func isVersion(path fieldpath.Path) bool {
	leaf := path.Leaf()
	return leaf == "observedGeneration" || leaf == "resourceVersion" || strings.HasPrefix(leaf, "deployment.kubernetes.io/revision")
}
