package auditlog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// logEntry has the fields of an audit Event and of every cloud's export format. encoding/json ignores case, so most
// columns of AKS's tables decode into the Event's fields.
type logEntry struct {
	AuditID, Stage, Verb, RequestURI, UserAgent string
	User, ImpersonatedUser                      struct{ Username string }
	SourceIPs                                   []string
	ObjectRef                                   struct {
		APIGroup, APIVersion, Resource, Subresource, Namespace, Name, ResourceVersion string
	}
	ResponseStatus struct {
		Code    json.Number
		Reason  metav1.StatusReason
		Message string
		Details *metav1.StatusDetails
	}
	RequestObject, ResponseObject json.RawMessage
	Annotations                   map[string]string
	RequestReceivedTimestamp      string

	// CloudWatch and AKS's diagnostic logs wrap the audit Event's JSON in a string, in one of these fields.
	Message    string
	AtMessage  json.RawMessage `json:"@message"`
	LogColumn  string          `json:"log_s"`
	Properties struct{ Log string }
	// CloudWatch Logs Insights returns each column of a row as its own object, such as {"field": "@message", "value": "..."}.
	Field, Value string

	// AKS adds these fields to those of an audit Event.
	RequestReceivedTime string
	ResourceID          string
	ResourceIDColumn    string `json:"_ResourceId"`

	cloudLogEntry
}

// decode parses one log entry in any supported format, and reports whether it is an audit event. If the event is not a finished write
// request, only the record's Time is set.
func decode(data []byte) (record *Record, isEvent bool) {
	var e logEntry
	// Tolerate a field of an unexpected type, since the log formats use some of the same field names differently. json.Unmarshal skips
	// such a field and decodes the rest.
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, &e))
	if mistyped && e.RequestReceivedTime != "" {
		_ = json.Unmarshal(unquoteColumns(data), &e)
	}
	if e.Field == "@message" {
		e.Message = e.Value
	}
	switch inner := cmp.Or(e.Message, unquoted(e.AtMessage), e.LogColumn, e.Properties.Log); {
	case e.ProtoPayload != nil:
		return e.cloudRecord()
	case e.Verb != "":
		record, isEvent = e.record()
	case inner != "":
		record, isEvent = decode([]byte(inner))
	}
	if isEvent {
		record.Cluster = cmp.Or(record.Cluster, strings.ToLower(cmp.Or(e.ResourceID, e.ResourceIDColumn)))
	}
	return record, isEvent
}

// unquoteColumns repairs a row of an AKS log table as the Azure CLI prints it. The CLI prints JSON columns as quoted strings, so this
// turns them back into JSON.
func unquoteColumns(row []byte) []byte {
	var columns map[string]json.RawMessage
	_ = json.Unmarshal(row, &columns) // cannot fail, as the caller has already decoded the row
	for name, value := range columns {
		if text := []byte(unquoted(value)); bodyOrNil(text) != nil && json.Valid(text) {
			columns[name] = text
		}
	}
	row, _ = json.Marshal(columns)
	return row
}

// unquoted returns the contents of a JSON string. Any other JSON value is returned unchanged.
func unquoted(value json.RawMessage) (text string) {
	if len(value) == 0 || json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// numberToInt reads a number that an export may have turned into 200.0 or "200".
func numberToInt(number json.Number) int {
	value, _ := number.Float64() // a missing number gives 0
	return int(value)
}

func isWrite(verb string) bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, verb)
}

func (e *logEntry) record() (*Record, bool) {
	received, err := time.Parse(time.RFC3339Nano, cmp.Or(e.RequestReceivedTimestamp, e.RequestReceivedTime))
	ref, status := &e.ObjectRef, &e.ResponseStatus
	if err != nil || e.Stage != "ResponseComplete" || !isWrite(e.Verb) || ref.Resource == "" {
		return &Record{Time: received}, err == nil
	}
	_, rawQuery, _ := strings.Cut(e.RequestURI, "?")
	query, _ := url.ParseQuery(rawQuery) // like the API server, use the parameters that do parse
	r := &Record{
		ID: e.AuditID, Time: received, User: cmp.Or(e.ImpersonatedUser.Username, e.User.Username), UserAgent: e.UserAgent,
		FieldManager: query.Get("fieldManager"), Verb: e.Verb, DryRun: query.Has("dryRun"), Forced: query.Has("force"),
		Resource:    schema.GroupVersionResource{Group: ref.APIGroup, Version: ref.APIVersion, Resource: ref.Resource},
		Subresource: ref.Subresource, Namespace: ref.Namespace, Name: ref.Name, SentVersion: ref.ResourceVersion,
		Code: numberToInt(status.Code), Request: bodyOrNil(e.RequestObject), Response: bodyOrNil(e.ResponseObject), Webhooks: webhooksOf(e.Annotations),
	}
	if len(e.SourceIPs) > 0 {
		r.Source = e.SourceIPs[0]
	}
	if r.Code >= http.StatusMultipleChoices {
		r.Refusal = &metav1.Status{Status: metav1.StatusFailure, Code: int32(r.Code), Reason: status.Reason, Message: status.Message, Details: status.Details}
	}
	return r.normalize(), true
}

// normalize makes a record the same whichever log format it came from. For example, it clears the namespace of a write to a Namespace.
func (r *Record) normalize() *Record {
	if r.Resource.Group == "" && r.Resource.Resource == "namespaces" {
		r.Namespace = ""
	}
	// A delete sends dryRun in the DeleteOptions of its body, and not in the URL.
	if strings.HasPrefix(r.Verb, "delete") && bytes.Contains(r.Request, []byte(`"dryRun"`)) {
		r.DryRun = true
	}
	return r
}

// bodyOrNil returns a logged request or response body. It returns nil if the log holds something else in the body's place, such as null or
// a message saying that the body was too large.
func bodyOrNil(value json.RawMessage) json.RawMessage {
	if len(value) == 0 || value[0] != '{' && value[0] != '[' {
		return nil
	}
	return value
}

const mutationPrefix, patchPrefix = "mutation.webhook.admission.k8s.io/", "patch.webhook.admission.k8s.io/"

func webhooksOf(annotations map[string]string) []Webhook {
	type call struct {
		round, index int
		Webhook
	}
	var calls []call
	for key, value := range annotations {
		place, ok := strings.CutPrefix(key, mutationPrefix)
		if !ok {
			continue
		}
		var c call
		if _, err := fmt.Sscanf(place, "round_%d_index_%d", &c.round, &c.index); err != nil || json.Unmarshal([]byte(value), &c.Webhook) != nil {
			continue
		}
		if patch := annotations[patchPrefix+place]; patch != "" {
			_ = json.Unmarshal([]byte(patch), &c.Webhook) // if the audit log has truncated the patch's JSON, Webhook.Patch stays empty
		}
		calls = append(calls, c)
	}
	slices.SortFunc(calls, func(a, b call) int { return cmp.Or(a.round-b.round, a.index-b.index) })
	var webhooks []Webhook
	for _, c := range calls {
		webhooks = append(webhooks, c.Webhook)
	}
	return webhooks
}
