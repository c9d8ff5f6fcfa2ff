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

// PodScript says how a Pod behaves. At the zero value it is ready after about a
// second and, unless its restartPolicy is Always, succeeds a few seconds later.
type PodScript struct {
	// ReadyAfter is the time from being scheduled, or restarted, to being ready.
	ReadyAfter time.Duration
	// NeverReady leaves the containers running but not ready.
	NeverReady bool
	// Fail ends the Pod in phase Failed whatever its restartPolicy, after RunFor
	// and without its having been ready. One that a stock workload would replace
	// goes into CrashLoopBackOff instead.
	Fail bool
	// RunFor is how long the containers run, in a Pod that ends.
	RunFor time.Duration
	// Backdate moves start and condition times into the past, so that a run in
	// real time need not wait for a Pod to have been ready for long.
	Backdate time.Duration
}

// Kubelet returns a stand-in for the scheduler and every Node's kubelet. It
// binds Pods, runs them as the script says, and finishes deleting them. The
// script may be nil; it must give the same answer for the same Pod.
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

// enqueueNewNodeAndPods queues a new Node, and every Pod, since some may have waited for a Node.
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

// stopPod ends the containers of a Pod that is being deleted, and then confirms the deletion.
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
		return 0, nil // only finalizers keep it
	}
	return 0, deleteWithOptions(writer, pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, "its containers have stopped")
}

// podSync works out a Pod's next status from its last, its script and the clock.
type podSync struct {
	reader controller.Reader
	pod    *corev1.Pod
	script PodScript
	status *corev1.PodStatus
	// now is the present time minus PodScript.Backdate. Every time in the status is shifted likewise.
	now time.Time
	// requeueAfter is the delay until the Pod must be synced again. hasElapsed lowers it to the earliest time that
	// it was asked about and that is still ahead.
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

func (r *podSync) hasElapsed(since metav1.Time, delay time.Duration) bool {
	left := since.Add(delay).Sub(r.now)
	r.requeueAfter = shorterDelay(r.requeueAfter, left)
	return left <= 0
}

// computeStatus updates the Pod's status to the present time, and returns the reason for the write.
func (r *podSync) computeStatus() string {
	r.setStartTimeAndHostIP()
	if deadline := r.pod.Spec.ActiveDeadlineSeconds; deadline != nil && r.hasElapsed(*r.status.StartTime, seconds(*deadline)) {
		r.exit(exitKilled)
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
			r.exit(exitError)
		} else {
			r.exit(0)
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

// terminate stops a Pod that is still running. With restartPolicy Always its
// containers exit with 0, and otherwise they are killed.
func (r *podSync) terminate() {
	if r.status.Phase == corev1.PodRunning && r.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		r.exit(0)
	} else {
		r.exit(exitKilled)
	}
}
