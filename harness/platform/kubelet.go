package platform

import (
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/kubecontrollers"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

// PodScript says how a Pod behaves on the simulated kubelet. With the zero PodScript, a Pod is ready after
// about a second. Unless its restartPolicy is Always, it then succeeds a few seconds later.
type PodScript struct {
	// ReadyAfter is the time from being scheduled to being ready.
	ReadyAfter time.Duration
	// NeverReady leaves the containers running but not ready.
	NeverReady bool
	// Fail ends the Pod in phase Failed, whatever its restartPolicy. A Pod of a
	// Deployment, StatefulSet or DaemonSet goes into CrashLoopBackOff instead.
	Fail bool
	// RunFor is how long the containers run, in a Pod that succeeds or fails.
	RunFor time.Duration
}

// Kubelet replaces the kubelet with one that runs each Pod as the script says.
// The script must always give the same answer for the same Pod.
func Kubelet(script func(*corev1.Pod) PodScript) Behavior {
	if script == nil {
		return invalidBehavior("scripted kubelet", errors.New("its function is nil"))
	}
	return scriptedKubelet("scripted kubelet", script)
}

// KubeletSlow is a [Kubelet] on which every Pod takes a while to become ready.
func KubeletSlow(readyAfter time.Duration) Behavior {
	name := "kubelet=slow:" + readyAfter.String()
	if readyAfter <= 0 {
		return invalidBehavior(name, errors.New("the delay must be positive"))
	}
	return scriptedKubelet(name, constantScript(PodScript{ReadyAfter: readyAfter}))
}

// KubeletNeverReady is a [Kubelet] on which Pods run and never become ready.
func KubeletNeverReady() Behavior {
	return scriptedKubelet("kubelet=never-ready", constantScript(PodScript{NeverReady: true}))
}

// KubeletFailing is a [Kubelet] on which every Pod fails soon after it starts.
func KubeletFailing() Behavior {
	return scriptedKubelet("kubelet=failing", constantScript(PodScript{Fail: true}))
}

func parseKubelet(value string) Behavior {
	switch value {
	case "slow":
		return KubeletSlow(time.Minute)
	case "never-ready":
		return KubeletNeverReady()
	case "failing":
		return KubeletFailing()
	}
	if text, ok := strings.CutPrefix(value, "slow:"); ok {
		if delay, err := time.ParseDuration(text); err == nil {
			return KubeletSlow(delay)
		}
	}
	return invalidBehavior("kubelet="+value, fmt.Errorf("unknown script %q; it takes slow, slow:DURATION, never-ready or failing", value))
}

func constantScript(script PodScript) func(*corev1.Pod) PodScript {
	return func(*corev1.Pod) PodScript { return script }
}

func scriptedKubelet(name string, script func(*corev1.Pod) PodScript) Behavior {
	kubelet := kubecontrollers.Kubelet(func(pod *corev1.Pod) kubecontrollers.PodScript {
		s := script(pod)
		return kubecontrollers.PodScript{ReadyAfter: s.ReadyAfter, NeverReady: s.NeverReady, Fail: s.Fail, RunFor: s.RunFor}
	})
	return newBehavior(behavior.Parts{Name: name, Controllers: []controller.Controller{guardedKubelet{kubelet}}})
}

// guardedKubelet turns a panic in the script into an error.
type guardedKubelet struct{ controller.Controller }

func (k guardedKubelet) Sync(writer controller.Client, key controller.Key) (again time.Duration, err error) {
	err = writers.Guard("platform.Kubelet", func() (err error) {
		again, err = k.Controller.Sync(writer, key)
		return err
	})
	return again, err
}
