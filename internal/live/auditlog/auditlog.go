// Package auditlog reads Kubernetes audit logs as a stream: plain Events, and
// the exports of EKS, GKE, AKS and OpenShift.
package auditlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/files/input"
	"github.com/kubesettle/kubesettle/internal/live/rawjson"
)

// Record is one finished request with a writing verb, whether or not it succeeded.
// Dry runs and reviews are among them.
type Record struct {
	ID string
	// Time is when the server received the request.
	Time time.Time
	// Cluster is set by exports that can hold several.
	Cluster string

	// User is the impersonated one, if there is one.
	User, UserAgent, FieldManager string
	// Source is the client's address.
	Source string
	// Verb is create, update, patch, delete or deletecollection. An apply is a patch.
	Verb string
	// Forced marks a request with the force option, which only a server-side apply has.
	DryRun, Forced bool

	Resource    schema.GroupVersionResource
	Subresource string
	// Name is empty for a create with generateName, which only the Response names.
	Namespace, Name string
	// SentVersion is the resourceVersion that an update was based on.
	SentVersion string

	// Code is the HTTP status. Refusal is set if it is 300 or more.
	Code    int
	Refusal *metav1.Status

	// Request and Response are nil where the log has no bodies. The Request of a
	// built-in kind is already defaulted, and that of a patch is the patch. The
	// Response of a refusal, and of some deletes, is a Status.
	Request, Response json.RawMessage
	// Webhooks are the mutating ones that were called, in order.
	Webhooks []Webhook
}

// Webhook is one call of a mutating webhook.
type Webhook struct {
	Configuration string `json:"configuration"`
	Name          string `json:"webhook"`
	Mutated       bool   `json:"mutated"`
	// Patch is the webhook's JSON Patch, which is logged at audit level Request and above. It applies to the object
	// as the earlier admission plugins and webhooks have left it.
	Patch json.RawMessage `json:"patch,omitempty"`
}

// Summary says what a log held.
type Summary struct {
	// Events counts the audit events, reads too. Skipped counts the lines that are cut off or are no audit event.
	Events, Skipped int
	// First and Last are when the earliest and the latest request were received.
	First, Last time.Time
}

// Add takes in the summary of another log.
func (s *Summary) Add(other Summary) {
	s.Events, s.Skipped = s.Events+other.Events, s.Skipped+other.Skipped
	if other.Events > 0 {
		s.extendTimeRange(other.First)
		s.extendTimeRange(other.Last)
	}
}

func (s *Summary) extendTimeRange(t time.Time) {
	if s.First.IsZero() || t.Before(s.First) {
		s.First = t
	}
	if t.After(s.Last) {
		s.Last = t
	}
}

// ErrNoEvent is wrapped by the error for a file that has text, and no audit event.
var ErrNoEvent = errors.New("no audit event in it: expected audit.k8s.io Events, or an export of EKS, GKE or AKS, as JSON with times in RFC 3339")

// Read calls yield with each record of a log, in the order of the file, and stops
// at its first error. Records are the caller's to keep. The log may be JSON lines
// or arrays, gzipped or not. One that has text and no audit event is an error.
// Errors other than yield's begin with name.
func Read(name string, r io.Reader, yield func(*Record) error) (Summary, error) {
	var summary Summary
	text, err := decompress(r)
	if err != nil {
		return summary, input.Error(name, err)
	}
	entries := newSplitter(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	for {
		data, err := entries.next()
		if err != nil {
			if summary.Skipped = entries.skipped; !errors.Is(err, io.EOF) {
				return summary, input.Error(name, err)
			}
			break
		}
		record, isEvent := decode(data)
		if !isEvent {
			if !isQueryDetail(data) {
				entries.skip()
			}
			continue
		}
		summary.Events++
		if summary.extendTimeRange(record.Time); record.Verb == "" {
			continue
		}
		if err := yield(record); err != nil {
			return summary, err
		}
	}
	if summary.Events == 0 && summary.Skipped > 0 {
		return summary, fmt.Errorf("%s: %w", name, ErrNoEvent)
	}
	return summary, nil
}

// isQueryDetail recognises the other fields and the statistics that a CloudWatch Logs Insights result
// has beside its log messages.
func isQueryDetail(data []byte) bool {
	field := rawjson.Text(data, "field")
	return field != "" && field != "@message" || rawjson.Get(data, "recordsMatched") != nil
}

func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}
