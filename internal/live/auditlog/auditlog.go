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

// Record is one finished write request from an audit log, whether or not it succeeded. That includes dry runs, and creates of kinds that
// are never stored, such as TokenReview.
type Record struct {
	ID string
	// Time is when the server received the request.
	Time time.Time
	// Cluster names the cluster that received the request. Only GKE's and AKS's exports, which can mix several clusters, set it.
	Cluster string

	// User is the client's user name or, if the client impersonated another user, that user's name.
	User, UserAgent, FieldManager string
	// Source is the client's address.
	Source string
	// Verb is create, update, patch, delete or deletecollection. An apply is a patch.
	Verb string
	// DryRun and Forced are the request's dryRun and force options. Only a server-side apply can be forced.
	DryRun, Forced bool

	Resource    schema.GroupVersionResource
	Subresource string
	// Name is empty for a create with generateName. The generated name is then only in Response.
	Namespace, Name string
	// SentVersion is the resourceVersion that an update was based on.
	SentVersion string

	// Code is the response's HTTP status code. If it is 300 or more, Refusal holds the API server's error.
	Code    int
	Refusal *metav1.Status

	// Request and Response are the bodies, or nil if the log does not have them. For a built-in kind, Request already has the API
	// server's defaults. For a patch, Request is the patch. For a failed request and for some deletes, Response is a Status.
	Request, Response json.RawMessage
	// Webhooks lists the mutating webhooks that were called, in order.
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

// Summary holds the size and the time range of an audit log.
type Summary struct {
	// Events counts all audit events, including reads. Skipped counts the lines that are truncated or are not audit events.
	Events, Skipped int
	// First and Last are when the earliest and the latest request were received.
	First, Last time.Time
}

// Add merges the summary of another log into s.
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

// ErrNoEvent means that a file is not empty, but contains no audit event. [Read] returns it wrapped.
var ErrNoEvent = errors.New("no audit event in it: expected audit.k8s.io Events, or an export of EKS, GKE or AKS, as JSON with times in RFC 3339")

// Read calls yield for each write request in a log, in file order, and stops if yield returns an error. yield may keep the records. The
// log may be JSON lines or JSON arrays, and may be gzipped.
//
// A log that is not empty but has no audit event gives [ErrNoEvent]. Every error except yield's is prefixed with name.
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

// isQueryDetail reports whether a JSON object is a part of a CloudWatch Logs Insights result other than a log message, such as the
// @timestamp field or the query's statistics. Such an object does not count as a skipped line.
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
