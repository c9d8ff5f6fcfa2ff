package virtualtime

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestAnIdleConnectionDoesNotStopTheClock(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2.0": true} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				// Run closes idle HTTP connections, because a goroutine that reads one stops virtual time. Answer slowly, to check that
				// Run does not close a connection whose request is still in progress.
				time.Sleep(20 * shortestPause)
				w.(http.Flusher).Flush()
				time.Sleep(20 * shortestPause)
				_, _ = io.WriteString(w, r.Proto)
			}))
			server.EnableHTTP2 = http2
			server.StartTLS()
			defer server.Listener.Close()
			_, err := Run(t.Context(), time.Minute, func(control *Control) {
				for range 3 {
					response, err := server.Client().Get(server.URL) //nolint:noctx // Operators often call Get with no context, so that must work.
					if err != nil {
						t.Error(err)
						return
					}
					if body, err := io.ReadAll(response.Body); err != nil || string(body) != name {
						t.Errorf("read %q, %v", body, err)
					}
					response.Body.Close()
					time.Sleep(time.Hour)
					control.Beat()
				}
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
}
