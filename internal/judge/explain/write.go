package explain

import (
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

const maxChanges = 40

// write describes a write for the report, with every change that it made or requested.
func (x *explainer) write(e *judge.Entry) reports.Write {
	w := reports.Write{
		ID: e.ID, At: e.Time.Sub(x.run.Start), Writer: writerOf(e.Actor), Verb: string(e.Verb), Subresource: e.Subresource,
		Object: objectOf(e.Key), Site: siteOf(e.Site), Trigger: string(e.Trigger()), Reason: x.secrets.Scrub(e.Reason), Stored: e.Stored(),
	}
	if cause := e.Cause(); cause != nil {
		w.WokenBy = cause.ID
	}
	if e.Refusal != nil {
		w.Error = x.message(e.Refusal.Message)
	}
	changes := changesOf(e)
	for _, change := range changes[:min(len(changes), maxChanges)] {
		w.Changes = append(w.Changes, x.change(e.Key, change))
	}
	return w
}

func changesOf(e *judge.Entry) []fieldpath.Change {
	if e.Stored() && !e.OnlyRaisedVersion() {
		return e.Changes()
	}
	if e.Verb == trace.Create {
		return nil
	}
	return e.Requested()
}

func objectOf(key trace.Key) reports.Object {
	return reports.Object{Group: key.Kind.Group, Kind: key.Kind.Kind, Namespace: key.Namespace, Name: key.Name}
}

func writerOf(actor trace.Actor) reports.Writer {
	return reports.Writer{Role: reports.Role(actor.Role), Name: actor.Name, Controller: actor.Controller}
}

func siteOf(site trace.Site) reports.Site {
	file := site.File
	if root := ModuleRoot(); root != "" {
		file = strings.TrimPrefix(file, filepath.ToSlash(root)+"/")
	}
	shown := reports.Site{File: file, Line: site.Line, Function: site.Function}
	if site.Caller != nil {
		shown.Caller = siteOf(trace.Site{File: site.Caller.File, Line: site.Caller.Line}).String()
	}
	return shown
}

// ModuleRoot returns the nearest folder at or above the working directory that has a go.mod, or "". Reports give source paths relative
// to that folder.
var ModuleRoot = sync.OnceValue(func() string {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return ""
})
