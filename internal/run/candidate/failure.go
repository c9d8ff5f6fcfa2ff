package candidate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/internal/run/isolation"
	"github.com/kubesettle/kubesettle/internal/trace"
)

var errGoexit = errors.New("its goroutine was ended by runtime.Goexit, as t.Fatal does; return an error instead")

type panicError struct {
	value any
	site  trace.Site
}

func (e *panicError) Error() string {
	if e.site.File == "" {
		return fmt.Sprintf("panic: %v", e.value)
	}
	return fmt.Sprintf("panic at %s:%d: %v", filepath.Base(e.site.File), e.site.Line, e.value)
}

func (e *panicError) Unwrap() error {
	err, _ := e.value.(error)
	return err
}

// protect calls the user's function f. If f panics, it returns an error that names the line of the panic.
func protect(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = &panicError{r, callSite()}
		}
	}()
	return f()
}

// Protect calls f, a function that the user wrote for a step, and passes its error to done. A panic or a call of t.Fatal
// in f becomes an error too.
func Protect(f func() error, done func(error)) {
	err := errGoexit
	defer func() { done(err) }()
	err = protect(f)
}

func failureOf(err error) *trace.Failure {
	if err == nil {
		return nil
	}
	failure := &trace.Failure{Message: err.Error(), Terminal: errors.Is(err, reconcile.TerminalError(nil))}
	if panicked, ok := errors.AsType[*panicError](err); ok {
		failure.Panicked, failure.Site = true, panicked.site
	}
	// Decide whether the error comes from a call to something outside the cluster. Many operators wrap errors with %v,
	// which loses the type, so the text is checked as well.
	_, dialled := errors.AsType[*net.OpError](err)
	// Below, a timeout also counts as a failed call to an outside service, because the simulated API server never times out.
	failure.Outside = dialled
	for _, text := range []string{"dial tcp", "dial udp", "dial unix", "no such host", "i/o timeout", context.DeadlineExceeded.Error(), "code = Unavailable", isolation.Refusal, errOwnConnection.Error()} {
		failure.Outside = failure.Outside || strings.Contains(failure.Message, text)
	}
	return failure
}

// lastError is a log sink that keeps only the latest error. When a candidate fails to start, libraries often log the real cause and return
// only a timeout.
type lastError struct{ latest atomic.Pointer[error] }

func (*lastError) Init(logr.RuntimeInfo)            {}
func (*lastError) Enabled(int) bool                 { return false }
func (*lastError) Info(int, string, ...any)         {}
func (l *lastError) WithValues(...any) logr.LogSink { return l }
func (l *lastError) WithName(string) logr.LogSink   { return l }

func (l *lastError) Error(err error, _ string, _ ...any) {
	if err != nil && !strings.Contains(err.Error(), "timed out waiting") {
		l.latest.Store(&err)
	}
}

// appendTo appends the last logged error to err, unless err already contains its text.
func (l *lastError) appendTo(err error) error {
	if logged := l.latest.Load(); err != nil && logged != nil && !strings.Contains(err.Error(), (*logged).Error()) {
		return fmt.Errorf("%w; last logged: %w", err, *logged)
	}
	return err
}
