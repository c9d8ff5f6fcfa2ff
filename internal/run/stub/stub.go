// Package stub describes fakes for what an operator calls besides the API server, such as a database or a command in a Pod, and
// serves their canned replies.
package stub

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// Stub is a fake for something outside the API server. It does one of three things: it answers connections to an Address, answers a command
// that the operator runs in a Pod (Exec), or sets Labels on Pods. In each pattern, * stands for any text.
type Stub struct {
	// Address is a pattern for the HOST:PORT that the operator dials. To match a Service's IP address, write the host as NAME.NAMESPACE.svc.
	// To match a Pod's, write NAME.NAMESPACE.pod.
	Address string `json:"address"`
	// Replies are canned answers to HTTP and HTTPS requests. A request gets the first reply that matches it.
	Replies []Reply `json:"replies"`
	// Command is an alternative to Replies: it starts a server program that answers the operator's connections. The server runs in its own
	// sandbox until the run ends. It listens on Port if that is set, and otherwise on the port that the operator dialled.
	Command []string `json:"command"`
	Port    uint16   `json:"port"`

	// Exec is a pattern for a command that the operator runs through pods/exec. It is matched against the command's words joined by spaces,
	// as in "redis-cli ping".
	Exec     string `json:"exec"`
	Stdout   string `json:"stdout"`
	ExitCode uint8  `json:"exitCode"`

	// Pod is a pattern for Pod names. A stub that has Exec answers commands only in the matching Pods. A stub that has Labels sets those
	// labels on each matching Pod once it is running.
	Pod    string            `json:"pod"`
	Labels map[string]string `json:"labels"`
}

// Reply is an answer to the HTTP requests that match its Method and Path, where those are set.
type Reply struct {
	Method string `json:"method"`
	// Path is a pattern for the URL's path. A pattern that contains "?" is matched against the path and the query string.
	Path string `json:"path"`
	// Status is 200 by default.
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	// Body is sent as it is if it is a string, and otherwise as JSON.
	Body any `json:"body"`
}

// Validate says what is wrong with the stub.
func (s Stub) Validate() error {
	answersAddress := s.Replies != nil || s.Command != nil || s.Port != 0
	answersExec := s.Stdout != "" || s.ExitCode != 0
	switch {
	case s.Address != "" && s.Exec == "" && !answersExec && s.Pod == "" && s.Labels == nil:
		return s.validateAddress()
	case s.Address == "" && !answersAddress && s.Exec != "" && s.Labels == nil:
		return nil
	case s.Address == "" && !answersAddress && s.Exec == "" && !answersExec && s.Pod != "" && len(s.Labels) > 0:
		return validateLabels(s.Labels)
	}
	return errors.New("a stub has an address with replies or a command; or an exec with its stdout; or a pod with labels")
}

func (s Stub) validateAddress() error {
	if err := ValidateAddress(s.Address); err != nil {
		return err
	}
	switch {
	case (len(s.Replies) == 0) == (len(s.Command) == 0):
		return fmt.Errorf("the stub for %s needs either replies or a command", s.Address)
	case s.Port != 0 && len(s.Command) == 0:
		return fmt.Errorf("the stub for %s has a port, which is only for a command", s.Address)
	}
	for _, reply := range s.Replies {
		if reply.Status != 0 && (reply.Status < http.StatusOK || reply.Status > 599) {
			return fmt.Errorf("the stub for %s has the status %d, which must be from 200 to 599", s.Address, reply.Status)
		}
	}
	return nil
}

// ValidateAddress checks a pattern for HOST:PORT.
func ValidateAddress(pattern string) error {
	host, port, err := net.SplitHostPort(pattern)
	if number, _ := strconv.ParseUint(port, 10, 16); err != nil || host == "" || strings.Contains(host, "/") || port != "*" && (number == 0 || strconv.FormatUint(number, 10) != port) {
		return fmt.Errorf("%q is not of the form HOST:PORT, such as vault.example.com:443 or *.shop.pod:*", pattern)
	}
	return nil
}

// Matches reports whether the text fits a pattern in which * stands for any text.
func Matches(pattern, text string) bool {
	expression, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
	return err == nil && expression.MatchString(text)
}

// MatchesAddress is like Matches, for a HOST:PORT. It ignores case, and treats .svc.cluster.local as .svc.
func MatchesAddress(pattern, address string) bool {
	plain := func(text string) string {
		return strings.Replace(strings.ToLower(text), ".svc.cluster.local:", ".svc:", 1)
	}
	return Matches(plain(pattern), plain(address))
}
