package kubecontrollers

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const (
	// startupTime is how long containers take to start, and shutdownTime to stop.
	startupTime  = time.Second
	shutdownTime = time.Second

	defaultRunTime = 3 * time.Second
)

// PodScript says how a simulated Pod behaves. With the zero value, the Pod is ready after about a second. Unless its
// restartPolicy is Always, it succeeds a few seconds later.
type PodScript struct {
	// ReadyAfter is the time from being scheduled, or restarted, to being ready.
	ReadyAfter time.Duration
	// NeverReady leaves the containers running but not ready.
	NeverReady bool
	// Fail makes the Pod never become ready, and end in phase Failed after RunFor, whatever its restartPolicy. A Pod of a
	// ReplicaSet, ReplicationController, StatefulSet or DaemonSet goes into CrashLoopBackOff instead.
	Fail bool
	// RunFor is how long the containers run before they exit, in a Pod that fails or runs to completion.
	RunFor time.Duration
	// Backdate moves the times in the Pod's status into the past. A run in real time then need not wait for delays such as minReadySeconds.
	Backdate time.Duration
}

// Kubelet returns a stand-in for the scheduler and every Node's kubelet. It binds Pods to Nodes, updates their status, and completes
// their deletion.
//
// script says how each Pod behaves, and may be nil. It is called at every sync, and must always return the same for the same Pod.
func Kubelet(script func(*corev1.Pod) PodScript) controller.Controller {
	sync := func(writer controller.Client, pod *corev1.Pod) (time.Duration, error) {
		if script == nil {
			return syncPod(writer, pod, PodScript{})
		}
		return syncPod(writer, pod, script(pod.DeepCopy()))
	}
	return &funcController{
		name:      "kubelet",
		watches:   watches{podKind: enqueueObject, nodeKind: enqueueNewNodeAndPods},
		syncFuncs: syncFuncs{podKind: syncWithRequeue(sync), nodeKind: syncWithoutRequeue(registerNode)},
	}
}

// enqueueNewNodeAndPods queues a Node that was just created. It also queues every Pod, since some may be waiting to be scheduled.
func enqueueNewNodeAndPods(reader controller.Reader, event controller.Event) []controller.Key {
	if event.Old != nil {
		return nil
	}
	return append(enqueueObject(reader, event), controller.Key{Kind: podKind})
}

func syncPod(writer controller.Client, pod *corev1.Pod, script PodScript) (time.Duration, error) {
	switch {
	case isDeleting(pod):
		return stopPod(writer, pod, script)
	case podFinished(pod):
		return 0, nil
	case pod.Spec.NodeName == "":
		return 0, schedule(writer, pod)
	}
	run := newPodSync(writer, pod, script)
	reason := run.computeStatus()
	if semanticEqual(run.status, &pod.Status) {
		return run.requeueAfter, nil
	}
	return run.requeueAfter, run.saveStatus(writer, reason)
}

// stopPod ends the containers of a Pod that is being deleted. Then, like a kubelet, it deletes the Pod again with no grace period.
func stopPod(writer controller.Client, pod *corev1.Pod, script PodScript) (time.Duration, error) {
	grace := seconds(ptr.Deref(pod.DeletionGracePeriodSeconds, 0))
	if !podFinished(pod) {
		if left := time.Until(pod.DeletionTimestamp.Add(shutdownTime - grace)); left > 0 && grace > 0 {
			return left, nil
		}
		run := newPodSync(writer, pod, script)
		run.terminate()
		if err := run.saveStatus(writer, "stopped"); err != nil {
			return 0, err
		}
	}
	if grace == 0 {
		return 0, nil // the grace period is already 0, so only finalizers keep the Pod
	}
	return 0, deleteWithOptions(writer, pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, "its containers have stopped")
}

// podSync computes a Pod's next status from its stored status, its PodScript and the clock.
type podSync struct {
	reader controller.Reader
	pod    *corev1.Pod
	script PodScript
	status *corev1.PodStatus
	// now is the present time minus PodScript.Backdate. The times in the Pod's status are earlier by the same amount.
	now time.Time
	// requeueAfter is the delay until the Pod's status next changes, or 0 if no change is due.
	requeueAfter time.Duration
}

func newPodSync(reader controller.Reader, pod *corev1.Pod, script PodScript) *podSync {
	script.ReadyAfter = cmp.Or(script.ReadyAfter, startupTime)
	script.RunFor = cmp.Or(script.RunFor, defaultRunTime)
	return &podSync{reader: reader, pod: pod, script: script, status: pod.Status.DeepCopy(), now: time.Now().Add(-script.Backdate.Truncate(time.Second))}
}

func (r *podSync) saveStatus(writer controller.Client, reason string) error {
	return updateStatus(writer, r.pod, reason, func(pod *corev1.Pod) { pod.Status = *r.status })
}

// hasElapsed reports whether delay has passed since a time. If not, it makes sure that the Pod is synced again by then.
func (r *podSync) hasElapsed(since metav1.Time, delay time.Duration) bool {
	left := since.Add(delay).Sub(r.now)
	r.requeueAfter = shorterDelay(r.requeueAfter, left)
	return left <= 0
}

// computeStatus brings r.status up to the present time. It returns the reason that reports show for the status write, such as "Ready".
func (r *podSync) computeStatus() string {
	r.setStartTimeAndHostIP()
	if deadline := r.pod.Spec.ActiveDeadlineSeconds; deadline != nil && r.hasElapsed(*r.status.StartTime, seconds(*deadline)) {
		r.finishPod(exitKilled)
		r.status.Reason, r.status.Message = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
		return "activeDeadlineSeconds has passed"
	}
	if r.status.Phase != corev1.PodRunning && !r.hasElapsed(*r.status.StartTime, r.startupDelay()) {
		r.setContainersWaiting()
		return "Pending"
	}
	r.runContainers()
	ends := r.script.Fail || r.pod.Spec.RestartPolicy == corev1.RestartPolicyNever || r.pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	switch {
	case r.crashLoops():
		return "crashing"
	case ends && r.hasElapsed(*r.status.StartTime, r.startupDelay()+r.script.RunFor):
		if r.script.Fail {
			r.finishPod(exitError)
		} else {
			r.finishPod(0)
		}
		return string(r.status.Phase)
	case podConditionTrue(r.status, corev1.PodReady):
		return "Ready"
	}
	return "Running, not ready"
}

func (r *podSync) startupDelay() time.Duration { return min(r.script.ReadyAfter, startupTime) }

// setStartTimeAndHostIP sets the status that a kubelet reports once it has admitted the Pod.
func (r *podSync) setStartTimeAndHostIP() {
	r.status.ObservedGeneration = r.pod.Generation
	if r.status.StartTime == nil {
		r.status.StartTime = new(apiTime(r.now))
	}
	if r.status.HostIP == "" {
		r.status.HostIP = hostAddress(r.reader, r.pod.Spec.NodeName)
		r.status.HostIPs = []corev1.HostIP{{IP: r.status.HostIP}}
	}
}

// terminate ends a Pod that is being deleted. The containers of a running Pod with restartPolicy Always exit with 0. Those
// of any other Pod are killed, so the Pod fails.
func (r *podSync) terminate() {
	if r.status.Phase == corev1.PodRunning && r.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		r.finishPod(0)
	} else {
		r.finishPod(exitKilled)
	}
}
