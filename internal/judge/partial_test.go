package judge

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// tape feeds a judge one write a second.
type tape struct {
	*Judge
	now    time.Time
	stored map[string]client.Object
}

func newTape() *tape {
	j := New(Config{Iterations: 1000, ChangesPerObject: 1000, Turns: 8, Lasting: 5 * time.Second, Horizon: 5 * time.Second})
	j.Mark(trace.Mark{Period: trace.Settling})
	return &tape{Judge: j, stored: map[string]client.Object{}}
}

// write stores a ConfigMap, or removes it if data is nil.
func (t *tape) write(role trace.Role, writer, name string, data map[string]string, owners ...metav1.OwnerReference) {
	object := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), OwnerReferences: owners}, Data: data,
	}
	t.now = t.now.Add(time.Second)
	w := &trace.Write{Time: t.now, Verb: trace.Update, Key: trace.KeyOf(object), Before: t.stored[name], Revision: uint64(len(t.log) + 1)}
	w.Actor = trace.Actor{Role: role, Name: writer}
	if data != nil {
		w.Asked, w.After = object, object
	}
	t.stored[name] = w.After
	t.Write(w)
}

func TestAFightIsNoChurnInAShortWindow(t *testing.T) {
	tape := newTape()
	for turn := range 10 {
		tape.write(trace.Candidate, fmt.Sprint("operator-", turn%2), "shared", map[string]string{"owner": fmt.Sprint(turn % 2)})
	}
	// The last half has three writes by one, and two by the other.
	tape.Lasts(tape.now)
	if findings := tape.Outcome(false).Findings; len(findings) != 1 || findings[0].Type != reports.Fight {
		t.Errorf("want one fight, got %+v", findings)
	}
}

func TestStockWorkIsNoLoopWhileItsOwnerChanges(t *testing.T) {
	for _, prompted := range []bool{false, true} {
		tape := newTape()
		tape.write(trace.Scenario, "scenario", "parent", map[string]string{})
		for turn := range 12 {
			if prompted && turn%3 == 0 {
				tape.write(trace.Candidate, "operator", "parent", map[string]string{"size": fmt.Sprint(turn % 2)})
			}
			tape.write(trace.Stock, "controller", "child", map[string]string{}, metav1.OwnerReference{Name: "parent", UID: "parent"})
			tape.write(trace.Stock, "controller", "child", nil)
		}
		w := tape.lastHalf(tape.now)
		if groups := tape.groups(w); len(groups) != 1 || w.unprompted(groups[0]) == prompted {
			t.Errorf("with prompted=%t, the %d groups are misread", prompted, len(groups))
		}
	}
}
