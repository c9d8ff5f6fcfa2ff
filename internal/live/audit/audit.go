// Package audit looks for loops in the writes that Kubernetes audit logs record. The logs may be given in any order, and may overlap.
package audit

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/kubesettle/kubesettle/internal/live/auditlog"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/reports"
)

// Audit reads audit logs, and then looks for loops in all their writes together. The caller must Close it.
type Audit struct {
	sorter  sorter
	summary auditlog.Summary
}

// New returns an empty Audit.
func New() *Audit { return &Audit{sorter: sorter{limit: runSize}} }

// Close deletes the temporary file in which a large log is sorted.
func (a *Audit) Close() { a.sorter.close() }

// Read adds the writes in one audit log to the Audit. name identifies the log in error messages.
func (a *Audit) Read(ctx context.Context, name string, log io.Reader) error {
	summary, err := auditlog.Read(name, log, func(r *auditlog.Record) error {
		if r.DryRun || window.Ignores(r.Resource.GroupResource(), r.Subresource) {
			return ctx.Err()
		}
		if err := a.sorter.add(r.Time.UnixNano(), func(entry []byte) []byte { return appendEntry(entry, r) }); err != nil {
			return err
		}
		return ctx.Err()
	})
	a.summary.Add(summary)
	return err
}

// Judge looks for loops in all the writes that Read has added, and returns the verdict and the findings.
func (a *Audit) Judge(ctx context.Context, config window.Config) (*reports.Result, error) {
	j := window.New(config)
	var writes int
	var now int64
	// seen holds the IDs of the requests with the current timestamp, so that a request that is
	// in two logs counts once.
	seen := map[string]bool{}
	err := a.sorter.each(func(at int64, entry []byte) error {
		if at != now {
			now = at
			clear(seen)
		}
		w, id := decodeEntry(at, entry)
		if request := id + string(w.Verb) + w.Name; id == "" || !seen[request] {
			seen[request] = true
			writes++
			j.Observe(w)
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	s := a.summary
	result := j.Result(s.First, s.Last)
	result.Backend = "audit log"
	switch {
	case s.Events == 0:
		result.Verdict, result.Reason = reports.Inconclusive, "the log is empty"
		return result, nil
	case writes == 0:
		result.Verdict = reports.Inconclusive
		result.Reason = "the log has no finished write to judge\ncheck that the audit policy, and the query that exported it, take in create, update, patch and delete at stage ResponseComplete"
	}
	result.Notes = append(result.Notes, fmt.Sprintf("audit events: %d, with %d writes to judge, from %s to %s",
		s.Events, writes, s.First.UTC().Format(time.RFC3339), s.Last.UTC().Format(time.RFC3339)))
	if s.Skipped > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("lines skipped: %d, which are cut off or hold no audit event", s.Skipped))
	}
	return result, nil
}
