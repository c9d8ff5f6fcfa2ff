package window

import (
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
)

const (
	// shortestSchedule is cron's shortest period, one minute, less some jitter.
	shortestSchedule = 55 * time.Second
	// maxPodStartup is how long a Job's Pod may take to start.
	maxPodStartup = 20 * time.Second
)

// cronSchedules holds each CronJob's last run and its period. Every run makes other controllers write, for example to attach a volume,
// and those repeated writes must not be reported as loops.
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

// coincideWith reports whether the writes repeat with the same period as some CronJob, and come just after that CronJob's runs start.
func (schedules cronSchedules) coincideWith(cluster string, turns []*pastWrite) bool {
	period := periodOf(turns).Round(time.Minute)
	for job, s := range schedules {
		if job.cluster == cluster && period > 0 && s.period == period && nearlyAll(turns, func(pw *pastWrite) bool {
			// Check that the write came soon after one of the CronJob's runs was due. Due times are counted in whole periods from the
			// latest run's start (s.last), less a few seconds in case that run started late.
			return (pw.at.Sub(s.last.Add(-maxReactionTime))%period+period)%period <= maxPodStartup
		}) {
			return true
		}
	}
	return false
}

// areScripted reports whether the writes look like those of a cron script: most come from a tool such as kubectl, about a minute or
// more apart. A script does not react to the cluster, so its writes are not a loop.
func areScripted(turns []*pastWrite) bool {
	return periodOf(slices.SortedFunc(slices.Values(turns), byTime)) >= shortestSchedule && slicesx.Most(turns, func(pw *pastWrite) bool { return pw.by.Tool })
}
