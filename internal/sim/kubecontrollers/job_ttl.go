package kubecontrollers

import (
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

func ttlController() controller.Controller {
	return &funcController{
		name:      "ttl-after-finished-controller",
		watches:   watches{jobKind: enqueueObjectIf(needsTTLCleanup)},
		syncFuncs: syncFuncs{jobKind: syncWithRequeue(expireJob)},
	}
}

func needsTTLCleanup(job *batchv1.Job) bool {
	return job.Spec.TTLSecondsAfterFinished != nil && finishedCondition(job) != nil && !isDeleting(job)
}

func expireJob(writer controller.Client, job *batchv1.Job) (time.Duration, error) {
	if !needsTTLCleanup(job) {
		return 0, nil
	}
	ttl := *job.Spec.TTLSecondsAfterFinished
	if left := time.Until(finishedCondition(job).LastTransitionTime.Add(seconds(ttl))); left > 0 {
		return left, nil
	}
	return 0, deleteWithOptions(writer, job, propagation(metav1.DeletePropagationForeground), fmt.Sprintf("it has finished and ttlSecondsAfterFinished is %d", ttl))
}
