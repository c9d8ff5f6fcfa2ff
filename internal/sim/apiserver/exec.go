package apiserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

// execIdleTimeout is how long a pods/exec client has to open its streams, and later to close the connection.
const execIdleTimeout = 30 * time.Second

// execResult is what a command printed, and how it ended.
type execResult struct {
	stdout string
	err    error
}

func (c *httpCall) serveExec() (response, error) {
	pod, container, err := c.podAndContainer()
	switch {
	case err != nil:
		return response{}, err
	case c.server.options.Exec == nil:
		return response{}, c.notSimulated("pods/exec")
	case pod.Spec.NodeName == "":
		return response{}, apierrors.NewBadRequest(fmt.Sprintf("pod %s does not have a host assigned", pod.Name))
	case !httpstream.IsUpgradeRequest(c.http):
		c.server.reportUnsupported(c.ctx, true, "pods/exec without an upgraded connection")
		return response{}, apierrors.NewBadRequest("Upgrade request required")
	}
	var result execResult
	result.stdout, result.err = c.server.options.Exec(pod, container, c.params["command"])
	if wsstream.IsWebSocketRequest(c.http) {
		return response{upgrade: result.overWebSocket}, nil
	}
	return response{upgrade: result.overSPDY}, nil
}

// overWebSocket sends the command's result over a WebSocket. If the handshake fails, the WebSocket library sends the error response.
func (e execResult) overWebSocket(w http.ResponseWriter, r *http.Request) {
	protocol := wsstream.ChannelProtocolConfig{Binary: true, Channels: []wsstream.ChannelType{
		remotecommand.StreamStdIn: wsstream.IgnoreChannel, remotecommand.StreamStdOut: wsstream.WriteChannel, remotecommand.StreamStdErr: wsstream.WriteChannel,
		remotecommand.StreamErr: wsstream.WriteChannel, remotecommand.StreamResize: wsstream.IgnoreChannel,
	}}
	connection := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{
		remotecommand.StreamProtocolV5Name: protocol, remotecommand.StreamProtocolV4Name: protocol,
	})
	_, channels, err := connection.Open(w, r)
	if err != nil {
		return
	}
	defer connection.Close()
	var stdout io.Writer
	if isTrue(r.URL.Query(), "stdout") {
		stdout = channels[remotecommand.StreamStdOut]
	}
	e.send(stdout, channels[remotecommand.StreamErr])
}

// overSPDY sends the command's result over SPDY. If the handshake fails, the SPDY library sends the error response.
func (e execResult) overSPDY(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return
	}
	expected := expectedStreams(r)
	opened := make(chan httpstream.Stream, expected)
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			select {
			case opened <- stream:
			default:
			}
			_, _ = io.Copy(io.Discard, stream) // Discard stdin, which would block the connection if left unread.
		}()
		return nil
	})
	if connection == nil {
		return
	}
	defer connection.Close()
	connection.SetIdleTimeout(execIdleTimeout)
	streams := map[string]httpstream.Stream{}
	for range expected {
		select {
		case stream := <-opened:
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-connection.CloseChan():
			return
		}
	}
	e.send(streams[corev1.StreamTypeStdout], streams[corev1.StreamTypeError])
	for _, stream := range streams {
		stream.Close()
	}
	<-connection.CloseChan()
}

// expectedStreams returns how many SPDY streams an exec client will open: one for the exit status, and one each for
// stdin, stdout and stderr if it asked for them. With a terminal, a resize stream takes the place of stderr.
func expectedStreams(r *http.Request) int {
	params, count := r.URL.Query(), 1
	for _, wanted := range []bool{isTrue(params, "stdin"), isTrue(params, "stdout"), isTrue(params, "stderr") || isTrue(params, "tty")} {
		if wanted {
			count++
		}
	}
	return count
}

// send writes the output and the exit status to the streams that are not nil.
// Errors are ignored, since they mean that the client has gone.
func (e execResult) send(stdout, status io.Writer) {
	if stdout != nil && e.stdout != "" {
		_, _ = io.WriteString(stdout, e.stdout)
	}
	if status != nil {
		_ = json.NewEncoder(status).Encode(e.status())
	}
}

// status returns the command's outcome as the Status that exec clients
// expect. An error that has no exit code is reported as exit code 1.
func (e execResult) status() metav1.Status {
	if e.err == nil {
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	code := 1
	var exit interface{ ExitStatus() int }
	if errors.As(e.err, &exit) {
		code = exit.ExitStatus()
	}
	return metav1.Status{
		Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Message: e.err.Error(),
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(code)}}},
	}
}
