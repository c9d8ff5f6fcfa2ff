package compare

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Answer is a server's response to one request, with its random values replaced by a Normalizer.
type Answer struct {
	Code int `json:"code"`
	// Body is the decoded JSON response, or a string if the response was not JSON. If it is a Status, its message is moved to Message, and
	// its causes are shortened to a sorted list such as "Invalid spec.replicas, Required spec.selector".
	Body     any      `json:"body"`
	Message  string   `json:"message,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Answer converts an HTTP response to an Answer, with placeholders for its random values.
func (n *Normalizer) Answer(code int, body []byte) Answer {
	var decoded any
	if err := json.Unmarshal(body, &decoded); err != nil {
		return Answer{Code: code, Body: strings.TrimSpace(string(body))}
	}
	answer := Answer{Code: code, Body: n.normalize(decoded)}
	if status, ok := answer.Body.(map[string]any); ok && status["kind"] == "Status" {
		answer.Message, _ = status["message"].(string)
		delete(status, "message")
		if details, ok := status["details"].(map[string]any); ok && details["causes"] != nil {
			details["causes"] = strings.Join(causeSet(details["causes"]), ", ")
		}
	}
	return answer
}

// causeSet returns an error's causes, sorted and without duplicates. The real server
// validates some fields twice, and others in the random order of a Go map.
func causeSet(causes any) []string {
	list, _ := causes.([]any)
	var set []string
	for _, cause := range list {
		fields, _ := cause.(map[string]any)
		reason, _ := fields["reason"].(string)
		path, _ := fields["field"].(string)
		set = append(set, strings.TrimSpace(strings.TrimPrefix(reason, "FieldValue")+" "+path))
	}
	slices.Sort(set)
	return slices.Compact(set)
}

// Warnings returns the response's warnings that clients act on: those about unknown and
// duplicate fields, and deprecated versions. It leaves out the rest, which only people read.
func Warnings(header http.Header) []string {
	parsed, _ := utilnet.ParseWarningHeaders(header.Values("Warning"))
	var texts []string
	for _, warning := range parsed {
		if comparedWarning.MatchString(warning.Text) {
			texts = append(texts, warning.Text)
		}
	}
	return texts
}

var comparedWarning = regexp.MustCompile(`^(unknown|duplicate) field|^\S+ \S+ is deprecated`)

// Refused reports whether the answer is an error.
func (a Answer) Refused() bool { return a.Code >= 400 }

// Summary returns the status code and, for an error, its reason and causes.
func (a Answer) Summary() string {
	summary := fmt.Sprint(a.Code)
	status, ok := a.Body.(map[string]any)
	if !ok || !a.Refused() {
		return summary
	}
	if reason, ok := status["reason"].(string); ok {
		summary += " " + reason
	}
	if details, ok := status["details"].(map[string]any); ok && details["causes"] != nil && details["causes"] != "" {
		summary += fmt.Sprint(": ", details["causes"])
	}
	return summary
}

// Answers lists the differences between the real API server's response and the simulator's. It ignores the wording of error messages.
func Answers(real, simulated Answer) []Difference {
	if real.Code != simulated.Code {
		return []Difference{{"code", real.Summary() + " " + real.Message, simulated.Summary() + " " + simulated.Message}}
	}
	differences := Diff(real.Body, simulated.Body)
	if !slices.Equal(real.Warnings, simulated.Warnings) {
		differences = append(differences, Difference{"warnings", real.Warnings, simulated.Warnings})
	}
	return differences
}
