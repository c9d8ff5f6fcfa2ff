package window

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
)

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestMemoryStaysFlatOverDaysAndASlowLoopOutlastsTheTraffic(t *testing.T) {
	const limit = 1 << 20
	j, start, padding := New(Config{}), time.Unix(0, 0), strings.Repeat("x", 2000)
	j.memory.limit = limit
	now := start
	write := func(manager string, verb trace.Verb, name, spec string) {
		body := fmt.Appendf(nil, `{"metadata":{"name":%q,"ownerReferences":[{"kind":"Job","name":%q}]},"spec":{"v":%q,"padding":%q}}`, name, namePrefixOf(name), spec, padding)
		j.Observe(&Write{Time: now, Writer: Manager(manager), Verb: verb, Resource: pods.WithVersion("v1"), Namespace: "shop", Name: name, Object: body, Watched: true})
	}
	var afterOneDay uint64
	for i := 0; now.Sub(start) < 4*24*time.Hour; i, now = i+1, now.Add(30*time.Second) {
		write("runner", trace.Create, fmt.Sprintf("job-%d-pod", i), "")
		write("runner", trace.Delete, fmt.Sprintf("job-%d-pod", i-3), "")
		write("agent", trace.Update, "beat", now.String())
		write([]string{"first", "second"}[i%2], trace.Update, "contested", fmt.Sprint(i%2))
		// Pod web-0 is in a slow loop: it is recreated twice early on, and then every 10 hours. Between two recreations, more other Pods
		// come and go than the judge's memory limit allows it to remember. The judge must forget those, and not web-0.
		if i%1200 == 0 || i == 100 || i == 200 {
			write("operator", trace.Delete, "web-0", "")
			write("operator", trace.Create, "web-0", "")
		}
		if now.Sub(start) == 24*time.Hour {
			afterOneDay = liveHeap()
		}
	}
	if atEnd := liveHeap(); atEnd > afterOneDay+limit {
		t.Errorf("the heap grew from %d to %d bytes", afterOneDay, atEnd)
	}
	if web := j.objects[key{collection{"", pods, "shop"}, "web-0"}]; web == nil || len(web.lifetimes) < 10 {
		t.Errorf("the slow loop's history is %+v", web)
	}
	if result := j.Result(start, now); len(result.Findings) != 1 || result.Findings[0].Turns < 5000 {
		t.Errorf("the fight's turns are not all counted:\n%s", result)
	}
}
