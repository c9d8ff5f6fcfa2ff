package process

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/sandbox"
)

const (
	// volumeRefreshPeriod is how often Secret and ConfigMap volumes are updated in a run on the real clock.
	volumeRefreshPeriod = 200 * time.Millisecond
	// maxUnansweredNotes limits the report's notes about each binary's failed attempts to reach a network address or run a command.
	maxUnansweredNotes = 8
)

// binaryGroup is the state that all the binaries of one run share, across their restarts. In virtual time, the scheduler also uses it (as
// a scheduler.Peer) to advance the binaries' clocks.
type binaryGroup struct {
	host      *candidate.Host
	sandboxes *sandbox.Group

	mu            sync.Mutex
	pacer         timerPacer
	volumes       map[*volumes]bool
	stubProcesses map[string]*stubProcess
	// lastLateTimer is when the harness last fired a binary's timer more than maxSafeLateness after it was due. The harness fires timers
	// late to save real time, and a very late one may crash the binary.
	lastLateTimer time.Time
	// unansweredNotes holds the report's notes about what a binary could not reach, such as a database that the scenario does not fake.
	// Both unansweredNotes and electionHistories are keyed by the binary's name.
	unansweredNotes   map[string][]string
	electionHistories map[string]*electionHistory
}

func binaryGroupOf(host *candidate.Host, features sandbox.Features) (*binaryGroup, error) {
	return candidate.Shared(host, func() (_ *binaryGroup, err error) {
		g := &binaryGroup{host: host, volumes: map[*volumes]bool{}, stubProcesses: map[string]*stubProcess{}, unansweredNotes: map[string][]string{}, electionHistories: map[string]*electionHistory{}}
		if !host.Scheduler.Virtual() {
			g.sandboxes, err = sandbox.NewGroup(features, nil)
		} else if g.sandboxes, err = sandbox.NewGroup(features, host.Scheduler.Wake); err == nil {
			g.sandboxes.OnProgress = host.Scheduler.OnProgress
			host.Scheduler.AddPeer(g)
		}
		return g, err
	})
}

// Close implements candidate.Resource.
func (g *binaryGroup) Close() { g.sandboxes.Close() }

// Exchange implements scheduler.Peer.
func (g *binaryGroup) Exchange() bool {
	due, _ := g.sandboxes.Due()
	g.mu.Lock()
	if !due.IsZero() && time.Since(due) > maxSafeLateness {
		g.lastLateTimer = time.Now()
	}
	mounted := slices.Collect(maps.Keys(g.volumes))
	g.mu.Unlock()
	for _, v := range mounted {
		v.refresh()
	}
	return g.sandboxes.Exchange()
}

// Due implements scheduler.Peer.
func (g *binaryGroup) Due() time.Time {
	due, exact := g.sandboxes.Due()
	if due.IsZero() || exact {
		return due
	}
	// The harness sometimes delays watch events to slow a loop down, which leaves the binary's cache stale. Fire none of the binary's
	// timers until those events are delivered, or a retry would act on the stale cache.
	if g.host.DelaysEvents() {
		return time.Time{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.pacer.fireTime(due, g.host.Pace.LoopTimerGap(g.pacer.lastWork), g.host.Pace.TimersOnTime.Load())
}

// noteFailedExit is called when a binary exits with an error. If a timer of the binary has just been delayed by a long time, that may
// have crashed it. So noteFailedExit then asks for the run to be repeated with no delayed timers.
func (g *binaryGroup) noteFailedExit() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.lastLateTimer) <= lateExitWindow {
		g.host.Pace.FailedAfterDelay.Store(true)
	}
}

// noteWork records that a binary has done something other than renew its Lease. The longer a binary goes without such work,
// the more the harness delays its timers.
func (g *binaryGroup) noteWork() { g.noteActivity(false) }

func (g *binaryGroup) noteChange() { g.noteActivity(true) }

func (g *binaryGroup) noteActivity(changes bool) {
	cause := g.host.Scheduler.Cause(true)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pacer.noteWork(time.Now(), cause, changes)
}

// keepRefreshed updates a binary's Secret and ConfigMap volumes when their objects change, until stop is called.
func (g *binaryGroup) keepRefreshed(v *volumes) (stop func()) {
	if g.host.Scheduler.Virtual() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.volumes[v], g.pacer = true, newTimerPacer(time.Now())
		return func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			delete(g.volumes, v)
		}
	}
	stopped := make(chan struct{})
	go func() {
		for tick := time.Tick(volumeRefreshPeriod); ; v.refresh() {
			select {
			case <-stopped:
				return
			case <-tick:
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}

// noteUnanswered adds a note to the report about something that a binary could not reach, such as a database that the scenario does not fake.
func (g *binaryGroup) noteUnanswered(binary, note string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if known := g.unansweredNotes[binary]; len(known) < maxUnansweredNotes && !slices.Contains(known, note) {
		g.unansweredNotes[binary] = append(known, note)
		g.host.Remark(note)
	}
}

// formatUnanswered returns the notes about what a binary could not reach, one a line, to append to an error.
func (g *binaryGroup) formatUnanswered(binary string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return strings.Join(append([]string{""}, g.unansweredNotes[binary]...), "\n")
}

func (g *binaryGroup) electionHistoryOf(binary string) *electionHistory {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.electionHistories[binary] == nil {
		g.electionHistories[binary] = new(electionHistory)
	}
	return g.electionHistories[binary]
}
