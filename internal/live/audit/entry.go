package audit

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"time"

	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// An entry is an audit record encoded as bytes, so that a large log can be sorted by time on disk. It is a sequence of fields, each
// prefixed with its length. This file encodes a record as an entry, and decodes an entry as a window.Write.

// stringFields returns pointers to the record's string fields, in the order in which they are encoded.
func stringFields(r *auditlog.Record) [14]*string {
	return [...]*string{
		&r.ID, &r.Cluster, &r.User, &r.UserAgent, &r.FieldManager, &r.Source, &r.Verb,
		&r.Resource.Group, &r.Resource.Version, &r.Resource.Resource, &r.Subresource, &r.Namespace, &r.Name, &r.SentVersion,
	}
}

func appendField[T string | []byte](entry []byte, field T) []byte {
	return append(binary.AppendUvarint(entry, uint64(len(field))), field...)
}

func appendEntry(entry []byte, r *auditlog.Record) []byte {
	r.Verb = string(verbOf(r))
	for _, text := range stringFields(r) {
		entry = appendField(entry, *text)
	}
	var refusal, webhooks []byte
	if r.Refusal != nil {
		refusal, _ = json.Marshal(r.Refusal) // cannot fail, as the status was decoded from JSON
		// Drop the bodies of a rejected request, except a Secret's request body. The error message may quote the Secret's values, and the
		// body is needed to know which values to redact.
		if r.Response = nil; r.Resource.Resource != "secrets" {
			r.Request = nil
		}
	}
	var mutating []auditlog.Webhook
	for _, webhook := range r.Webhooks {
		if webhook.Mutated {
			mutating = append(mutating, webhook)
		}
	}
	if mutating != nil {
		webhooks, _ = json.Marshal(mutating)
	}
	for _, field := range [][]byte{refusal, webhooks, r.Request, r.Response} {
		entry = appendField(entry, field)
	}
	return entry
}

func verbOf(r *auditlog.Record) trace.Verb {
	switch {
	case r.Verb == "deletecollection", r.Subresource == "eviction":
		return trace.Delete
	case r.Code == http.StatusCreated:
		return trace.Create
	// The log does not give a patch's type. Only a server-side apply has the force option, or a body
	// with kind and apiVersion.
	case r.Verb == "patch" && (r.Forced || rawjson.Get(r.Request, "kind") != nil && rawjson.Get(r.Request, "apiVersion") != nil):
		return trace.Apply
	}
	return trace.Verb(r.Verb)
}

// decodeEntry decodes what appendEntry encoded. It returns the write, and the audit ID of the request.
func decodeEntry(at int64, entry []byte) (w *window.Write, id string) {
	next := func() (field []byte) {
		size, n := binary.Uvarint(entry)
		if field, entry = entry[n:n+int(size)], entry[n+int(size):]; size == 0 {
			return nil
		}
		return field
	}
	var r auditlog.Record
	for _, text := range stringFields(&r) {
		*text = string(next())
	}
	w = &window.Write{
		Time: time.Unix(0, at), Cluster: r.Cluster, Writer: window.User(r.User, r.UserAgent, r.FieldManager, r.Source), Verb: trace.Verb(r.Verb),
		Resource: r.Resource, Subresource: r.Subresource, Namespace: r.Namespace, Name: r.Name, SentVersion: r.SentVersion,
	}
	if refusal := next(); refusal != nil {
		_ = json.Unmarshal(refusal, &w.Refusal) // cannot fail, as appendEntry encoded it
	}
	if webhooks := next(); webhooks != nil {
		_ = json.Unmarshal(webhooks, &w.Webhooks)
	}
	w.Request, w.Object = next(), next()
	if w.Name == "" && w.Verb != trace.Delete {
		w.Name = rawjson.Text(w.Object, "metadata", "name")
	}
	switch kind := rawjson.Text(w.Object, "kind"); {
	case !rawjson.IsObject(w.Object) || w.Name == "" || kind == "Status" || kind == "PartialObjectMetadata" || kind == "Table":
		w.Object = nil
	case w.Subresource == "" || w.Subresource == "status":
		w.Kind = kind
	}
	if w.Kind == "" && w.Subresource == "" && w.Verb != trace.Delete {
		w.Kind = rawjson.Text(w.Request, "kind")
	}
	if w.Verb == trace.Delete {
		w.Request = nil // the body of a delete is its DeleteOptions, not an object
	}
	if w.Verb != trace.Update {
		w.SentVersion = ""
	}
	return w, r.ID
}
