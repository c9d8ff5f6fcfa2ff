package envtest

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestReactionFollowsTheSlowestRecentWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s latencyMeter
		expect := func(when string, want time.Duration) {
			t.Helper()
			if got := s.reactionTime(time.Now()); got != want {
				t.Errorf("%s, the reaction is %s, want %s", when, got, want)
			}
		}
		done := s.timeWrite()
		time.Sleep(400 * time.Millisecond)
		expect("during a slow write", 4*time.Second)
		done()
		time.Sleep(latencyWindow / 2)
		done = s.timeWrite()
		time.Sleep(10 * time.Millisecond)
		done()
		expect("after a quick one", 4*time.Second)
		time.Sleep(latencyWindow / 2)
		expect("once the slow one is forgotten", 100*time.Millisecond)
	})
}
