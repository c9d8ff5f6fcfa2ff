package scheduler

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

type idlePeer struct{}

func (idlePeer) Exchange() bool { return false }
func (idlePeer) Due() time.Time { return time.Time{} }

// singleEventWatch is a fake watch with one event. It calls receiver when the scheduler releases that event.
type singleEventWatch struct {
	receiver func()
	revision uint64
	creates  bool
	released bool
}

func (*singleEventWatch) String() string            { return "one event" }
func (w *singleEventWatch) Next() (time.Time, bool) { return time.Time{}, !w.released }
func (w *singleEventWatch) Peek() (uint64, bool)    { return w.revision, w.creates }
func (*singleEventWatch) Closed() bool              { return false }

func (w *singleEventWatch) Release() uint64 {
	w.released = true
	go w.receiver()
	return 7
}

func TestOnlyAPeerMayAnswerAnEventLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(true, 0, controller.NewRunner(nil, nil))
		event, timer := trace.Wake{Trigger: trace.ByEvent, Revision: 7}, trace.Wake{Trigger: trace.ByTimer}
		expect := func(when string, inProcess, ofPeer trace.Wake) {
			if got, gotOfPeer := s.Cause(false), s.Cause(true); got != inProcess || gotOfPeer != ofPeer {
				t.Errorf("%s, the causes are %v and %v, want %v and %v", when, got, gotOfPeer, inProcess, ofPeer)
			}
		}
		s.AddPeer(idlePeer{})
		s.AddWatch("operator", &singleEventWatch{receiver: func() { expect("at the event", event, event) }}, func() time.Duration { return 0 })
		s.Step(time.Now().Add(time.Second))
		time.Sleep(PeerAttributionWindow / 2)
		expect("soon after it", timer, event)
		time.Sleep(PeerAttributionWindow)
		expect("long after it", timer, timer)
	})
}

func TestAPeerGetsEventsInTheOrderOfTheirWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(true, 0, controller.NewRunner(nil, nil))
		s.AddPeer(idlePeer{})
		var got []uint64
		orders := []uint64{5, 2, 8, 1, 7, 3, 6, 4}
		for _, order := range orders {
			s.AddWatch("operator", &singleEventWatch{revision: order, receiver: func() {
				// Wait until the scheduler has updated PeerCacheStale for this event. It holds its lock until then, so any method that
				// takes the lock will do, such as EventsPending.
				s.EventsPending()
				if got = append(got, order); s.PeerCacheStale() != (order != slices.Max(orders)) {
					t.Errorf("at event %d, PeerCacheStale is %t", order, s.PeerCacheStale())
				}
			}}, func() time.Duration { return 0 })
		}
		for range orders {
			s.Step(time.Now().Add(time.Second))
		}
		if len(got) != len(orders) || !slices.IsSorted(got) {
			t.Errorf("they came as %v", got)
		}
	})
}

func TestAPeerGetsABurstOfCreatesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(true, 0, controller.NewRunner(nil, nil))
		s.AddPeer(idlePeer{})
		events := []*singleEventWatch{{}, {creates: true}, {creates: true}, {creates: true}, {}, {}}
		for i, event := range events {
			event.revision, event.receiver = uint64(i+1), func() {}
			s.AddWatch("operator", event, func() time.Duration { return 0 })
		}
		for _, want := range []int{1, 4, 5} {
			s.Step(time.Now().Add(time.Second))
			if got := slices.IndexFunc(events, func(e *singleEventWatch) bool { return !e.released }); got != want {
				t.Fatalf("%d events have come, want %d", got, want)
			}
		}
	})
}
