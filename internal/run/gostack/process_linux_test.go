//go:build amd64

package gostack

import (
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

//go:noinline
func send(method, address string) {
	request, _ := http.NewRequest(method, address, nil)
	if response, err := http.DefaultClient.Do(request); err == nil {
		response.Body.Close()
	}
}

//go:noinline
func nextLine() int {
	_, _, line, _ := runtime.Caller(1)
	return line + 1
}

// Three HTTP requests are in flight at once, and each must be traced to the source line that sent it. go test strips its binary, so this
// also shows that the tracing needs no symbols.
func TestRequestsUnderWayTogetherLeadToTheirOwnLines(t *testing.T) {
	var arrived, sent sync.WaitGroup
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		<-release
	}))
	defer server.Close()
	defer sent.Wait()
	defer close(release)
	var lines sync.Map
	arrived.Add(3)
	sent.Go(func() {
		lines.Store("PUT /a", nextLine())
		send(http.MethodPut, server.URL+"/a")
	})
	sent.Go(func() {
		lines.Store("PUT /b", nextLine())
		send(http.MethodPut, server.URL+"/b")
	})
	sent.Go(func() {
		lines.Store("DELETE /a", nextLine())
		send(http.MethodDelete, server.URL+"/a")
	})
	arrived.Wait()

	table, err := Load("/proc/self/exe")
	memory, memoryErr := os.Open("/proc/self/mem")
	if err != nil || memoryErr != nil {
		t.Fatal(err, memoryErr)
	}
	defer memory.Close()
	process, err := table.Attach(os.Getpid(), memory)
	if err != nil {
		t.Fatal(err)
	}
	for request, line := range lines.Range {
		method, path, _ := strings.Cut(request.(string), " ")
		frames := process.Sender(method, path)
		// Retry, since the server may receive a request before the sending goroutine has blocked to wait for the response.
		for deadline := time.Now().Add(time.Minute); frames == nil && time.Now().Before(deadline); runtime.Gosched() {
			frames = process.Sender(method, path)
		}
		if !slices.ContainsFunc(frames, func(f runtime.Frame) bool {
			return f.Line == line && strings.HasSuffix(f.File, "/process_linux_test.go")
		}) {
			t.Errorf("%s was sent from line %d, and its stack is %v", request, line, frames)
		}
	}
	if frames := process.Sender(http.MethodPost, "/a"); frames != nil {
		t.Errorf("a request that nobody sent has the stack %v", frames)
	}
}
