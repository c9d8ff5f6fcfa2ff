package serve

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listen(t *testing.T, handler http.HandlerFunc) *Server {
	t.Helper()
	s := must(Listen(handler))
	t.Cleanup(s.Close)
	return s
}

func get(t *testing.T, config *rest.Config, path string) (*http.Response, error) {
	t.Helper()
	return must(rest.HTTPClientFor(config)).Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+path, nil)))
}

func TestOnlyItsOwnTokenOpensAServer(t *testing.T) {
	var reached atomic.Int32
	handler := func(_ http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		if header := r.Header.Get("Authorization"); header != "" {
			t.Errorf("the handler saw the token: %q", header)
		}
	}
	s, other := listen(t, handler), listen(t, handler)
	if !strings.HasPrefix(s.URL(), "https://127.0.0.1:") {
		t.Errorf("it listens on %s", s.URL())
	}
	for token, want := range map[string]int{s.token: 200, "": 401, other.token: 401, s.token + "x": 401} {
		config := s.Config()
		config.BearerToken = token
		response := must(get(t, config, "/version"))
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("token %q got %d, want %d", token, response.StatusCode, want)
		}
	}
	wrongCA := s.Config()
	wrongCA.CAData = other.caPEM
	var refusal *tls.CertificateVerificationError
	if _, err := get(t, wrongCA, "/version"); !errors.As(err, &refusal) {
		t.Errorf("another server's authority gave %v", err)
	}
	if reached.Load() != 1 {
		t.Errorf("%d requests reached the handler, want 1", reached.Load())
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAWatchStreamsThroughARoundTripperUntilClose(t *testing.T) {
	type mark struct{}
	plane := Handler(roundTripFunc(func(r *http.Request) (*http.Response, error) {
		body, events := io.Pipe()
		context.AfterFunc(r.Context(), func() { events.Close() })
		go func() { _, _ = io.WriteString(events, r.Context().Value(mark{}).(string)+" "+r.URL.RequestURI()+"\n") }()
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: body, ContentLength: -1}, nil
	}))
	s := listen(t, func(w http.ResponseWriter, r *http.Request) {
		plane.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), mark{}, "operator")))
	})
	response := must(get(t, s.Config(), "/api/v1/pods?watch=true"))
	defer response.Body.Close()
	events := bufio.NewReader(response.Body)
	if got := must(events.ReadString('\n')); got != "operator /api/v1/pods?watch=true\n" {
		t.Errorf("the first event is %q", got)
	}
	s.Close()
	if _, err := events.ReadByte(); err == nil {
		t.Error("the watch outlived the server")
	}
	if _, err := get(t, s.Config(), "/version"); err == nil {
		t.Error("a closed server answered")
	}
}

func TestCloseEndsUpgradedAndUnreadConnections(t *testing.T) {
	started := make(chan struct{})
	var running atomic.Int32
	s := listen(t, func(w http.ResponseWriter, r *http.Request) {
		running.Add(1)
		defer running.Add(-1)
		if r.Header.Get("Upgrade") != "" {
			connection, _, _ := http.NewResponseController(w).Hijack()
			started <- struct{}{}
			_, _ = io.Copy(io.Discard, connection)
			return
		}
		started <- struct{}{}
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<16))
		}
	})
	for _, header := range []string{"Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n", ""} {
		dialer := tls.Dialer{Config: must(rest.TLSConfigFor(s.Config()))}
		connection := must(dialer.DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL(), "https://")))
		defer connection.Close()
		must(io.WriteString(connection, "GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer "+s.token+"\r\n"+header+"\r\n"))
		<-started
	}
	s.Close()
	if running.Load() != 0 {
		t.Errorf("%d handlers outlived Close", running.Load())
	}
}

func TestKubeconfigIsPrivateAndReplacesOnlyKubesettlesOwn(t *testing.T) {
	first, second := listen(t, http.NotFound), listen(t, func(http.ResponseWriter, *http.Request) {})
	path := filepath.Join(t.TempDir(), "new", "kubeconfig")
	if err := errors.Join(first.WriteKubeconfig(path, ""), os.Chmod(path, 0o644), second.WriteKubeconfig(path, "shop"), first.RemoveKubeconfig(path)); err != nil {
		t.Fatal(err)
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("its mode is %v", mode)
	}
	ours := must(os.ReadFile(path))
	loaded := must(clientcmd.NewClientConfigFromBytes(ours))
	response := must(get(t, must(loaded.ClientConfig()), "/"))
	response.Body.Close()
	if namespace, _, _ := loaded.Namespace(); response.StatusCode != http.StatusOK || namespace != "shop" {
		t.Errorf("it gives status %d and namespace %q", response.StatusCode, namespace)
	}
	if err := second.RemoveKubeconfig(path); err != nil || len(must(os.ReadDir(filepath.Dir(path)))) > 0 {
		t.Errorf("removing it left a file: %v", err)
	}

	merged := strings.Replace(string(ours), "clusters:\n", "clusters:\n- {name: production, cluster: {server: https://production.invalid}}\n", 1)
	for _, foreign := range []string{merged, strings.ReplaceAll(string(ours), entryName, "production"), "notes"} {
		if err := os.WriteFile(path, []byte(foreign), 0o600); err != nil {
			t.Fatal(err)
		}
		refusal, err := second.WriteKubeconfig(path, ""), second.RemoveKubeconfig(path)
		if refusal == nil || err != nil || string(must(os.ReadFile(path))) != foreign {
			t.Errorf("writing gave %v and removing %v, over:\n%s", refusal, err, foreign)
		}
	}
	if err := second.WriteKubeconfig(filepath.Dir(path), ""); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a folder gave %v", err)
	}
}
