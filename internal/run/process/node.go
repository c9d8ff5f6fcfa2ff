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
	// volumeRefreshPeriod is how often volumes are brought up to date in real time.
	volumeRefreshPeriod = 200 * time.Millisecond
	// maxUnansweredNotes bounds the notes about what one binary tried to reach.
	maxUnansweredNotes = 8
)

// node holds what the binaries of one run share, across their restarts. In virtual
// time it is the scheduler.Peer that advances their clocks.
type node struct {
	host  *candidate.Host
	group *sandbox.Group

	mu            sync.Mutex
	pacer         timerPacer
	volumes       map[*volumes]bool
	stubProcesses map[string]*stubProcess
	// lastLateTimer is when a timer last fired more than maxSafeLateness after it was due.
	lastLateTimer time.Time
	// unansweredNotes holds, for each binary, the notes about what it could not reach,
	// and electionHistories what is known of its leader election.
	unansweredNotes   map[string][]string
	electionHistories map[string]*electionHistory
}

func nodeOf(host *candidate.Host, features sandbox.Features) (*node, error) {
	return candidate.Shared(host, func() (_ *node, err error) {
		n := &node{host: host, volumes: map[*volumes]bool{}, stubProcesses: map[string]*stubProcess{}, unansweredNotes: map[string][]string{}, electionHistories: map[string]*electionHistory{}}
		if !host.Scheduler.Virtual() {
			n.group, err = sandbox.NewGroup(features, nil)
		} else if n.group, err = sandbox.NewGroup(features, host.Scheduler.Nudge); err == nil {
			n.group.Beat = host.Scheduler.Beat
			host.Scheduler.Join(n)
		}
		return n, err
	})
}

// Close implements candidate.Resource.
func (n *node) Close() { n.group.Close() }

// Exchange implements scheduler.Peer.
func (n *node) Exchange() bool {
	due, _ := n.group.Due()
	n.mu.Lock()
	if !due.IsZero() && time.Since(due) > maxSafeLateness {
		n.lastLateTimer = time.Now()
	}
	mounted := slices.Collect(maps.Keys(n.volumes))
	n.mu.Unlock()
	for _, v := range mounted {
		v.refresh()
	}
	return n.group.Exchange()
}

// Due implements scheduler.Peer.
func (n *node) Due() time.Time {
	due, exact := n.group.Due()
	if due.IsZero() || exact {
		return due
	}
	// Fire no timer while the harness is delaying watch events, or each retry would act on a cache
	// that the harness has made stale.
	if n.host.DelaysEvents() {
		return time.Time{}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.pacer.fireTime(due, n.host.Pace.CycleTimerGap(n.pacer.lastWork), n.host.Pace.Punctual.Load())
}

// noteFailedExit tells the run if a binary may have failed only because its timers were late.
func (n *node) noteFailedExit() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.lastLateTimer) <= lateExitWindow {
		n.host.Pace.DiedLate.Store(true)
	}
}

func (n *node) noteWork() { n.noteActivity(false) }

func (n *node) noteChange() { n.noteActivity(true) }

func (n *node) noteActivity(changes bool) {
	cause := n.host.Scheduler.Cause(true)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pacer.noteWork(time.Now(), cause, changes)
}

// keepRefreshed keeps volumes up to date until stop is called.
func (n *node) keepRefreshed(v *volumes) (stop func()) {
	if n.host.Scheduler.Virtual() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.volumes[v], n.pacer = true, newTimerPacer(time.Now())
		return func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			delete(n.volumes, v)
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

// noteUnanswered adds a note about something that a binary could not reach.
func (n *node) noteUnanswered(binary, note string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if known := n.unansweredNotes[binary]; len(known) < maxUnansweredNotes && !slices.Contains(known, note) {
		n.unansweredNotes[binary] = append(known, note)
		n.host.Remark(note)
	}
}

// formatUnanswered returns the notes about what a binary could not reach, one a line, to append to an error.
func (n *node) formatUnanswered(binary string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(append([]string{""}, n.unansweredNotes[binary]...), "\n")
}

func (n *node) electionHistoryOf(binary string) *electionHistory {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.electionHistories[binary] == nil {
		n.electionHistories[binary] = new(electionHistory)
	}
	return n.electionHistories[binary]
}
