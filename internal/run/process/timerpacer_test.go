package process

import (
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// countWakes simulates three hours of a binary with one periodic timer, which a timerPacer may delay. It returns how often the timer fired,
// and the longest gap between two firings. If works is true, each firing sends API requests. If changes is true, those requests change the
// cluster.
func countWakes(period time.Duration, works, changes bool) (count int, longest time.Duration) {
	start := time.Now()
	p := newTimerPacer(start)
	for now := start; now.Sub(start) < 3*time.Hour; count++ {
		next := p.fireTime(now.Add(period), 0, false)
		if longest, now = max(longest, next.Sub(now)), next; works {
			p.noteWork(now, trace.Wake{Trigger: trace.ByTimer}, changes)
		}
	}
	return count, longest
}

func TestHoursPassInFewWakes(t *testing.T) {
	for _, works := range []bool{false, true} {
		if count, longest := countWakes(2*time.Millisecond, works, true); count > 600 || longest > 61*time.Second {
			t.Errorf("a short timer that works=%v fired %d times, up to %s apart", works, count, longest)
		}
	}
	if _, longest := countWakes(10*time.Second, true, true); longest > 12500*time.Millisecond {
		t.Errorf("a timer of 10s fired after %s", longest)
	}
	if count, longest := countWakes(10*time.Second, true, false); count > 100 || longest > maxResyncGap {
		t.Errorf("a resync that only reads fired %d times, up to %s apart", count, longest)
	}
}

func TestASpinThatChangesNothingIsSoonSlowedButARateLimitedReconcileIsNot(t *testing.T) {
	wakesIn := func(span, period time.Duration) (count int) {
		start := time.Now()
		p := newTimerPacer(start)
		for now := start; now.Sub(start) < span; count++ {
			now = p.fireTime(now.Add(period), 0, false)
			p.noteWork(now, trace.Wake{Trigger: trace.ByTimer}, false)
		}
		return count
	}
	if count := wakesIn(30*time.Second, time.Millisecond); count > 30 {
		t.Errorf("a spin woke %d times in 30s", count)
	}
	if count := wakesIn(2*time.Second, 50*time.Millisecond); count < 32 {
		t.Errorf("a client of 20 QPS sent %d requests in 2s", count)
	}
}
