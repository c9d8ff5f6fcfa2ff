package stub

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

// Answer sends the first reply that matches the request, and reports whether there was one.
func (s Stub) Answer(w http.ResponseWriter, r *http.Request) bool {
	for _, reply := range s.Replies {
		if reply.matches(r) {
			reply.send(w)
			return true
		}
	}
	return false
}

func (reply Reply) matches(r *http.Request) bool {
	target := r.URL.Path
	if strings.Contains(reply.Path, "?") {
		target = r.URL.RequestURI()
	}
	return (reply.Method == "" || strings.EqualFold(reply.Method, r.Method)) && (reply.Path == "" || Matches(reply.Path, target))
}

// send writes the reply. It ignores a failed write, which only means that the client has disconnected.
func (reply Reply) send(w http.ResponseWriter) {
	text, isText := reply.Body.(string)
	if !isText && reply.Body != nil {
		w.Header().Set("Content-Type", "application/json")
	}
	for name, value := range reply.Headers {
		w.Header().Set(name, value)
	}
	w.WriteHeader(max(reply.Status, http.StatusOK))
	if isText {
		_, _ = io.WriteString(w, text)
	} else if reply.Body != nil {
		_ = json.NewEncoder(w).Encode(reply.Body)
	}
}
