package window

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/reports"
)

// hpaReactionTime is how long the HorizontalPodAutoscaler may take to react. It syncs every 15 seconds.
const hpaReactionTime = 20 * time.Second

// detectFight looks for evidence that two writers keep undoing each other.
func (j *Judge) detectFight(o *objectHistory, l *writeLog) *proof {
	if len(l.writes) < 2*fewTurns-4 || !slices.ContainsFunc(l.writes, func(pw *pastWrite) bool { return pw.by.Actor != l.writes[0].by.Actor }) {
		return nil
	}
	if !slicesx.Most(l.writes, func(pw *pastWrite) bool { return pw.editsKnown }) {
		return j.detectFightByTiming(o, l.writes)
	}
	var found *proof
	byPath := changesByPath(l.writes)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		switch p := o.detectFieldFight(byPath[path]); {
		case p == nil:
		case found == nil, found.doubt != "" && p.doubt == "":
			found = p
		case p.doubt == "" && len(found.paths) < maxEdits:
			found.paths = append(found.paths, path)
		}
	}
	return found
}

// fieldChange is an edit of one field, with the write that made it.
type fieldChange struct {
	*pastWrite
	fieldEdit
}

func changesByPath(writes []*pastWrite) map[string][]fieldChange {
	byPath := map[string][]fieldChange{}
	for _, pw := range writes {
		for _, e := range pw.edits {
			byPath[e.path] = append(byPath[e.path], fieldChange{pw, e})
		}
	}
	return byPath
}

func writesOf(changes []fieldChange) []*pastWrite {
	return mapSlice(changes, func(c fieldChange) *pastWrite { return c.pastWrite })
}

// undo is a change that puts back what another writer has changed.
type undo struct{ undone, change fieldChange }

func (u undo) delay() time.Duration { return u.change.at.Sub(u.undone.at) }

// undosOf finds the changes to one field that revert another writer's change. It groups them by the writer that reverts.
func undosOf(changes []fieldChange) [][]undo {
	var byWriter [][]undo
	run := 0 // the index of the first of the previous writer's consecutive changes
	for i := 1; i < len(changes); i++ {
		c, last := changes[i], changes[i-1]
		if c.by.Actor == last.by.Actor {
			continue
		}
		// A change also counts as an undo if it reverts several consecutive changes at once, as when an autoscaler raises replicas
		// from 2 to 3 to 4 and an operator resets it to 2.
		single := i+1 == len(changes) || changes[i+1].by.Actor != c.by.Actor
		undoes := c.new == last.old || c.new == changes[run].old && single && !c.by.isStock()
		if run = i; !undoes || c.by.isStock() && last.by.isStock() {
			continue
		}
		at := slices.IndexFunc(byWriter, func(undos []undo) bool { return undos[0].change.by.Actor == c.by.Actor })
		if at < 0 {
			at, byWriter = len(byWriter), append(byWriter, nil)
		}
		byWriter[at] = append(byWriter[at], undo{last, c})
	}
	return byWriter
}

func (o *objectHistory) detectFieldFight(changes []fieldChange) *proof {
	sides := undosOf(changes)
	if len(sides) == 0 {
		return nil
	}
	// Choose the writer to blame: prefer one that is not a Kubernetes controller, and then one that removes the
	// value. Break ties by name, so that the choice does not depend on who wrote first.
	longest := len(slices.MaxFunc(sides, func(a, b []undo) int { return len(a) - len(b) }))
	sides = slicesx.Filter(sides, func(side []undo) bool { return len(side) >= longest-1 })
	undos := slices.MinFunc(sides, func(a, b []undo) int {
		x, y := slicesx.Last(a).change, slicesx.Last(b).change
		return cmp.Or(compareBool(x.by.isStock(), y.by.isStock()), compareBool(x.new != 0, y.new != 0), cmp.Compare(x.by.Name, y.by.Name), cmp.Compare(x.by.Controller, y.by.Controller))
	})
	turns := mapSlice(undos, func(u undo) *pastWrite { return u.change.pastWrite })
	period, last := periodOf(turns), slicesx.Last(undos)
	if len(undos) < fewTurns-2 || period >= maintenancePeriod || mostFollowParentEdit(undos, func(u undo) bool { return u.change.followsParentEdit || u.undone.followsParentEdit }) {
		return nil
	}
	hot := period < 2*minHeartbeatPeriod
	reactsQuickly := slices.ContainsFunc(sides, func(side []undo) bool {
		return slicesx.Most(side, func(u undo) bool {
			return u.delay() <= max(min(maxReactionTime, period/4), min(hpaReactionTime, period/10))
		})
	})
	steady, inSpec := isSteady(gapsOf(turns)), last.change.isUnder("spec")
	// One writer may be asking for work and the other acknowledging it, which is not a fight. For example, a user adds a "restart"
	// annotation, and the operator restarts, updates the status and removes the annotation.
	acknowledges := !last.change.isUnder("status") && (len(sides) == 1 || last.change.new == 0 || !steady) &&
		slicesx.Most(undos, func(u undo) bool { return o.updatesStatusNear(u.change.pastWrite, period/2) })
	needed := manyTurns
	switch presumed := last.change.by.Presumed || last.undone.by.Presumed; {
	case hot:
		needed = someTurns
	case presumed && (!reactsQuickly || !inSpec && !last.change.isUnder("data")), acknowledges && (!inSpec || !steady):
		return nil
	case steady && reactsQuickly && !last.change.isUnder("status"):
		needed = fewTurns
	case period > time.Hour:
		return nil
	case steady:
		needed = someTurns
	case !reactsQuickly && len(sides) == 1:
		return nil
	}
	p := &proof{findingType: reports.Fight, paths: []string{last.change.path}, turns: turns, doubt: doubtIf(len(undos) < needed, tooFewTurns)}
	if p.doubt != "" && len(undos) < needed/2 {
		return nil
	}
	p.evidence = "each puts back what the other has changed"
	p.writes = writesOf(changes)
	p.cycle = []*pastWrite{last.change.pastWrite, last.undone.pastWrite}
	if i := slices.Index(p.writes, last.change.pastWrite); i+1 < len(p.writes) {
		p.cycle[1] = p.writes[i+1]
	} else if len(undos) > 1 {
		p.cycle[0] = undos[len(undos)-2].change.pastWrite
	}
	return p
}

// updatesStatusNear reports whether a write's client also changes the status, in
// the same write or at about the same time.
func (o *objectHistory) updatesStatusNear(pw *pastWrite, within time.Duration) bool {
	return slices.ContainsFunc(pw.edits, func(e fieldEdit) bool { return e.isUnder("status") }) || slices.ContainsFunc(o.statusUpdates.writes, func(other *pastWrite) bool {
		return other.by.Client == pw.by.Client && other.at.Sub(pw.at).Abs() <= within
	})
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// detectFightByTiming looks for a fight from the times of the writes alone, for an audit log without bodies. One sign is two clients
// that alternate more than about once a second. The other is a client that writes right after each periodic write of another client,
// and at no other time.
func (j *Judge) detectFightByTiming(o *objectHistory, writes []*pastWrite) *proof {
	byClient := map[string]int{}
	for _, pw := range writes {
		byClient[pw.by.Client]++
	}
	clients := slices.SortedFunc(maps.Keys(byClient), func(a, b string) int { return cmp.Or(byClient[b]-byClient[a], cmp.Compare(a, b)) })
	if len(clients) < 2 {
		return nil
	}
	// runs splits the writes of the two busiest clients into stretches of consecutive writes by the same client.
	var runs [][]*pastWrite
	for _, pw := range slicesx.Filter(writes, func(pw *pastWrite) bool { return slices.Contains(clients[:2], pw.by.Client) }) {
		if len(runs) == 0 || slicesx.Last(runs)[0].by.Client != pw.by.Client {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(slicesx.Last(runs), pw)
	}
	if a, b := runs[0][0], runs[1][0]; a.by.isStock() && b.by.isStock() || a.isScale && b.isScale {
		return nil
	}
	var found *proof
	slices.Sort(clients[:2])
	for _, follower := range clients[:2] {
		if p := detectFollower(runs, follower, len(writes) == maxKeptWrites); p != nil && (found == nil || found.doubt != "") {
			found = p
		}
	}
	// Two clients that fight take turns on every object they share. Two unrelated heartbeats look like that on only a few objects, by
	// chance. So score the two clients across all their objects, and doubt the fight if most objects show no fight.
	if len(runs) > 2*fewTurns && isSteady(gapsOf(alternateRunStarts(runs))) && periodOf(alternateRunStarts(runs)) >= shortLifetime/2 {
		both := clientPair{o.cluster, o.resource, clients[0], clients[1]}
		clearIfFull(j.reactionScores)
		if found == nil {
			j.reactionScores[both]--
		} else if j.reactionScores[both]++; j.reactionScores[both] < -someTurns {
			found.doubt = "on most of their objects they are two heartbeats"
		}
	}
	return found
}

// clientPair identifies two clients that both write objects of one resource. Judge.reactionScores keeps a score for each pair, which rises
// when their writes to an object look like a fight, and falls when they look like two unrelated heartbeats.
type clientPair struct {
	cluster       string
	resource      schema.GroupResource
	first, second string
}

// alternateRunStarts takes the writes of two clients, grouped into runs by client, as in [A1 A2] [B1] [A3] [B2]. It returns the first write
// of each of the first client's runs: here A1 and A3.
func alternateRunStarts(runs [][]*pastWrite) (firsts []*pastWrite) {
	for i := 0; i < len(runs); i += 2 {
		firsts = append(firsts, runs[i][0])
	}
	return firsts
}

func detectFollower(runs [][]*pastWrite, follower string, full bool) *proof {
	type turn struct{ lead, answer []*pastWrite }
	var turns []turn
	for i := 1; i < len(runs); i++ {
		if runs[i][0].by.Client == follower {
			turns = append(turns, turn{runs[i-1], runs[i]})
		}
	}
	leads := mapSlice(turns, func(t turn) *pastWrite { return t.lead[0] })
	period := periodOf(leads)
	if len(turns) < fewTurns || period >= maintenancePeriod || mostFollowParentEdit(turns, func(t turn) bool { return t.lead[0].followsParentEdit || t.answer[0].followsParentEdit }) {
		return nil
	}
	last := slicesx.Last(turns)
	p := &proof{findingType: reports.Fight, turns: leads, writes: slices.Concat(runs...), cycle: []*pastWrite{slicesx.Last(last.lead), last.answer[0]}}
	if period < minHeartbeatPeriod {
		p.evidence, p.doubt = "they take turns faster than any heartbeat", doubtIf(len(turns) < manyTurns && (!full || len(turns) < someTurns), tooFewTurns)
		return p
	}
	// soon is how quickly one client's write must follow the other's to count as a reaction. It is a small part of the period, because
	// two unrelated heartbeats with the same period also alternate.
	soon := min(maxReactionTime, max(period/20, min(250*time.Millisecond, period/4)))
	if last.answer[0].isScale {
		soon = max(soon, min(hpaReactionTime, period/4))
	}
	if last.answer[0].isStatus {
		return nil
	}
	if !nearlyAll(turns, func(t turn) bool { return slicesx.Last(t.answer).at.Sub(t.lead[0].at) <= soon }) {
		// The second client does not react at once, but this may still be a fight. When two controllers fight over many objects, each
		// object waits its turn in both work queues.
		delay := median(mapSlice(turns, func(t turn) time.Duration { return t.answer[0].at.Sub(t.lead[0].at) }))
		if len(turns) < manyTurns || len(p.writes) > len(runs)+len(runs)/10 || period > time.Minute || 5*delay < period || 5*delay > 4*period {
			return nil
		}
		p.evidence = "they keep strictly to turns, at a pace too uneven for timers"
		p.doubt = doubtIf(areNearMedian(gapsOf(leads), 1.1), "two heartbeats of one period look the same")
		return p
	}
	p.evidence = "the second writes when, and only when, the first has just written"
	if !isSteady(gapsOf(leads)) {
		if p.doubt = "its pace is uneven, as that of requests and their answers is"; len(turns) < manyTurns {
			return nil
		}
	} else if len(turns) < someTurns-2 {
		p.doubt = tooFewTurns
	}
	return p
}
