package window

import (
	"slices"
	"time"
)

const (
	// shortestSchedule is cron's shortest period, one minute, less some jitter.
	shortestSchedule = 55 * time.Second
	// maxPodStartup is how long a Job's Pod may take to start.
	maxPodStartup = 20 * time.Second
)

// cronSchedules holds when each CronJob has run. Its runs are an input that repeats,
// and controllers which attach volumes or assign addresses follow them.
type cronSchedules map[key]cronSchedule

type cronSchedule struct {
	last   time.Time
	period time.Duration
}

func (schedules cronSchedules) observe(job key, at time.Time) {
	clearIfFull(schedules)
	job.name = namePrefixOf(job.name)
	next := cronSchedule{last: at}
	if s, ok := schedules[job]; ok {
		next.period = at.Sub(s.last).Round(time.Minute)
	}
	schedules[job] = next
}

// coincideWith reports whether the writes have a CronJob's period, and each comes as one of its runs begins.
func (schedules cronSchedules) coincideWith(cluster string, turns []*pastWrite) bool {
	period := periodOf(turns).Round(time.Minute)
	for job, s := range schedules {
		if job.cluster == cluster && period > 0 && s.period == period && nearlyAll(turns, func(pw *pastWrite) bool {
			// Allow for the CronJob's last run having started late.
			return (pw.at.Sub(s.last.Add(-maxReactionTime))%period+period)%period <= maxPodStartup
		}) {
			return true
		}
	}
	return false
}

// areScripted reports whether the writes come from a command-line tool, and no faster than a schedule
// runs one. Such a tool does what it is told, and reacts to nothing.
func areScripted(turns []*pastWrite) bool {
	return periodOf(slices.SortedFunc(slices.Values(turns), byTime)) >= shortestSchedule && most(turns, func(pw *pastWrite) bool { return pw.by.Tool })
}
