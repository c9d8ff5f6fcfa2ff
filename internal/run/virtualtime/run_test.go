package virtualtime

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
)

// Concurrent calls of Run must each start on 1 January 2000. The test also shows that synctest.Test still accepts the zero testing.T
// that Run gives it, which is undocumented and may change with a Go release.
func TestRunsFromManyGoroutinesEachStartAtTheEpoch(t *testing.T) {
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			var end time.Time
			leaked, err := Run(t.Context(), time.Hour, func(*Control) {
				time.Sleep(365 * 24 * time.Hour)
				end = time.Now().UTC()
			})
			if leaked || err != nil || end.Format(time.DateOnly) != "2000-12-31" {
				t.Errorf("leaked %t, error %v, ended at %s", leaked, err, end)
			}
		})
	}
	group.Wait()
}

func TestALeakAndAPanicAreSurvived(t *testing.T) {
	if leaked, err := Run(t.Context(), time.Hour, func(*Control) { go func() { select {} }() }); !leaked || err != nil {
		t.Errorf("leaked %t, error %v", leaked, err)
	}
	if _, err := Run(t.Context(), time.Hour, func(*Control) { panic("oops") }); err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("error %v", err)
	}
}

func TestAStallNamesTheBlockedGoroutine(t *testing.T) {
	var held sync.Mutex
	held.Lock()
	defer held.Unlock()
	_, err := Run(t.Context(), time.Second, func(*Control) {
		held.Lock()
		defer held.Unlock()
	})
	stall, ok := errors.AsType[*StallError](err)
	if !ok || len(stall.Goroutines) != 1 || stall.Goroutines[0].State != "sync.Mutex.Lock" {
		t.Fatalf("error %v, stall %+v", err, stall)
	}
}

// Three runs share one channel and one timer, as an operator's package variables would. Go crashes if a channel made in one synctest.Test
// call is used in another, so this passes only if the runs share one such call.
func TestChannelsAndTimersOutliveARun(t *testing.T) {
	var slots chan int
	var timer *time.Timer
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			_, err := Run(t.Context(), time.Hour, func(*Control) {
				if slots == nil {
					slots, timer = make(chan int), time.NewTimer(time.Hour)
					go func() {
						for range slots {
						}
					}()
				}
				slots <- 1
				timer.Reset(time.Minute)
				if fired := <-timer.C; !fired.Equal(epoch.Add(time.Minute)) {
					t.Errorf("the timer fired at %s", fired)
				}
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

func TestALeakOrAStallIsNotHeldAgainstTheNextRun(t *testing.T) {
	outside := make(chan int)
	defer close(outside)
	for _, earlier := range []func(*Control){
		func(*Control) { go time.Sleep(1000 * time.Hour) },
		func(*Control) { <-outside },
	} {
		if leaked, _ := Run(t.Context(), time.Second, earlier); !leaked {
			t.Error("it did not count as a leak")
		}
		if leaked, err := Run(t.Context(), time.Hour, func(*Control) { time.Sleep(time.Hour) }); leaked || err != nil {
			t.Errorf("leaked %t, error %v", leaked, err)
		}
	}
}

func TestARunInsideARunIsAnError(t *testing.T) {
	var inner error
	_, err := Run(t.Context(), time.Hour, func(*Control) { _, inner = Run(context.Background(), time.Hour, func(*Control) {}) })
	if err != nil || !errors.Is(inner, errNested) {
		t.Errorf("errors %v and %v", err, inner)
	}
}

func TestARunInItsOwnBubbleDoesNotWaitForOthers(t *testing.T) {
	entered, leave := make(chan int), make(chan int)
	var group sync.WaitGroup
	group.Go(func() { _, _ = Run(t.Context(), time.Hour, func(*Control) { close(entered); <-leave }) })
	<-entered
	if _, err := RunInOwnBubble(t.Context(), time.Hour, func(*Control) { close(leave) }); err != nil {
		t.Error(err)
	}
	group.Wait()
}
