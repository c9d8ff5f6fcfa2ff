package candidate

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/run/virtualtime"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// DescribeStall names the source line at which a busy goroutine keeps virtual time from advancing. It prefers a line of the candidate's own
// code. If no busy goroutine has one on its stack, it gives a line of the library that started the goroutine.
func DescribeStall(stall *virtualtime.StallError) (trace.Site, string) {
	describe := func(site trace.Site, g virtualtime.Goroutine) string {
		return fmt.Sprintf("%s:%d has been in state %q for %s", filepath.Base(site.File), site.Line, g.State, stall.Waited)
	}
	for _, g := range stall.Goroutines {
		if site := SiteOf(g.Frames); site.File != "" {
			return site, describe(site, g)
		}
	}
	for _, g := range stall.Goroutines {
		for _, frame := range slices.Backward(g.Frames[:max(len(g.Frames)-1, 0)]) {
			if !isWrapper(frame) {
				site := trace.Site{File: frame.File, Line: frame.Line, Function: frame.Function}
				return site, fmt.Sprintf("%s at %s; GODEBUG=tracebackancestors=10 shows which line of yours started it", frame.Function, describe(site, g))
			}
		}
	}
	return trace.Site{}, fmt.Sprintf("a goroutine has held it up for %s", stall.Waited)
}

func isWrapper(frame runtime.Frame) bool { return strings.Contains(frame.Function, ".gowrap") }
