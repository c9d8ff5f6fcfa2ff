package isolation

import (
	"context"
	"net"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var prepareProcess = sync.OnceValue(func() error {
	dropErrorBackoff()
	initResolver()
	silenceRootLogger()
	return registerProvider()
})

// silenceRootLogger makes controller-runtime's root logger discard its output, unless the user has set a logger. Otherwise
// controller-runtime would print a stack dump about the missing logger after 30 seconds, which pass at once in virtual time.
func silenceRootLogger() { log.SetLogger(logr.New(log.NullLogSink{})) }

// dropErrorBackoff removes the rate limiter from apimachinery's HandleError. The limiter compares the current time with a
// timestamp from the real clock. Virtual time starts in the year 2000, so the limiter would sleep for decades.
func dropErrorBackoff() {
	utilruntime.ErrorHandlers = slices.DeleteFunc(slices.Clone(utilruntime.ErrorHandlers), func(handler utilruntime.ErrorHandler) bool {
		name := runtime.FuncForPC(reflect.ValueOf(handler).Pointer()).Name()
		return strings.HasPrefix(name, "k8s.io/apimachinery/") && !strings.HasSuffix(name, ".logError")
	})
}

// initResolver makes two lookups so that package net creates its process-wide channels now, before any run starts. Each run has its own
// testing/synctest bubble, and the process crashes if a channel created in one bubble is used in another. Local files answer the lookups,
// so nothing is sent.
func initResolver() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	resolver := net.Resolver{Dial: func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }}
	_, _ = resolver.LookupHost(ctx, "localhost")
	_, _ = resolver.LookupPort(ctx, "tcp", "http")
}
