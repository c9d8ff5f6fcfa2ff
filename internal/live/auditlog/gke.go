package auditlog

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// cloudLogEntry is an entry of Google Cloud Logging, the format in which GKE stores audit events.
type cloudLogEntry struct {
	ProtoPayload *struct {
		ServiceName, MethodName, ResourceName string
		AuthenticationInfo                    struct{ PrincipalEmail string }
		RequestMetadata                       struct{ CallerIP, CallerSuppliedUserAgent string }
		Request, Response                     map[string]json.RawMessage
		Status                                struct {
			Code    json.Number
			Message string
		}
	}
	Labels    map[string]string
	Operation struct {
		ID          string
		First, Last bool
	}
	Resource struct {
		Labels struct {
			Project  string `json:"project_id"`
			Location string
			Cluster  string `json:"cluster_name"`
		}
	}
	Timestamp string
}

// statusByRPCCode maps the google.rpc.Code values in GKE's log to the API server's error statuses.
var statusByRPCCode = map[int]metav1.Status{
	3:  {Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest},
	5:  {Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound},
	6:  {Code: http.StatusConflict, Reason: metav1.StatusReasonAlreadyExists},
	7:  {Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden},
	8:  {Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests},
	10: {Code: http.StatusConflict, Reason: metav1.StatusReasonConflict},
	16: {Code: http.StatusUnauthorized, Reason: metav1.StatusReasonUnauthorized},
}

func (e *cloudLogEntry) cloudRecord() (*Record, bool) {
	p, cluster := e.ProtoPayload, e.Resource.Labels
	received, err := time.Parse(time.RFC3339Nano, e.Timestamp)
	if err != nil || cmp.Or(p.ServiceName, "k8s.io") != "k8s.io" {
		return nil, false
	}
	r := &Record{
		ID: e.Operation.ID, Time: received, Cluster: path.Join(cluster.Project, cluster.Location, cluster.Cluster),
		User: p.AuthenticationInfo.PrincipalEmail, UserAgent: p.RequestMetadata.CallerSuppliedUserAgent, Source: p.RequestMetadata.CallerIP,
		Verb: p.MethodName[strings.LastIndex(p.MethodName, ".")+1:], DryRun: e.Labels["command.gke.io/dryRun"] != "", Code: http.StatusOK,
	}
	if !isWrite(r.Verb) || e.Operation.First && !e.Operation.Last || !r.parseResourceName(p.ResourceName) {
		return &Record{Time: received}, true
	}
	r.Request, r.Response, r.Webhooks = withoutTypeField(p.Request), withoutTypeField(p.Response), webhooksOf(e.Labels)
	if r.Verb == "update" {
		var sent struct{ ResourceVersion string }
		_ = json.Unmarshal(p.Request["metadata"], &sent) // without a body, the resourceVersion stays empty
		r.SentVersion = sent.ResourceVersion
	}
	if code := numberToInt(p.Status.Code); code != 0 {
		status := statusByRPCCode[code]
		status.Status, status.Message, status.Code = metav1.StatusFailure, p.Status.Message, cmp.Or(status.Code, http.StatusInternalServerError)
		if status.Code == http.StatusConflict && r.Verb == "create" && r.Subresource == "" {
			status.Reason = metav1.StatusReasonAlreadyExists
		}
		_ = json.Unmarshal(r.Response, &status) // prefer the logged Status, if any, which is more exact
		r.Code, r.Refusal = int(status.Code), &status
	} else if r.Verb == "create" {
		r.Code = http.StatusCreated
	}
	return r.normalize(), true
}

// parseResourceName reads a name such as core/v1/namespaces/shop/pods/web/status.
func (r *Record) parseResourceName(name string) bool {
	parts := strings.Split(name, "/")
	if len(parts) < 3 {
		return false
	}
	if r.Resource = (schema.GroupVersionResource{Group: parts[0], Version: parts[1]}); parts[0] == "core" {
		r.Resource.Group = ""
	}
	parts = parts[2:]
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
	return true
}

// withoutTypeField returns a request or response body without the "@type" field that Cloud Logging adds.
func withoutTypeField(fields map[string]json.RawMessage) json.RawMessage {
	if delete(fields, "@type"); len(fields) == 0 {
		return nil
	}
	data, _ := json.Marshal(fields) // cannot fail, as the fields were decoded from JSON
	return data
}
