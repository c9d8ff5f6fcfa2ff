package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// AlwaysPullImages sets every container's imagePullPolicy to Always when a Pod
// is created or given a new image. kube-apiserver leaves it off by default, and
// hardened clusters turn it on.
func AlwaysPullImages() Plugin {
	return &builtinPlugin{name: "AlwaysPullImages", handles: addsNewImage, mutate: forType(setPullAlways), validate: forType(checkPullsAlways)}
}

func addsNewImage(request *Request) bool {
	if !isCreateOrUpdate[*corev1.Pod](request) {
		return false
	}
	known := sets.New[string]()
	if old, ok := request.Old.(*corev1.Pod); ok {
		for _, pull := range imagePullsOf(old) {
			known.Insert(pull.image)
		}
	}
	return slices.ContainsFunc(imagePullsOf(request.Object.(*corev1.Pod)), func(pull imagePull) bool { return !known.Has(pull.image) })
}

func setPullAlways(_ *Request, pod *corev1.Pod) error {
	for _, pull := range imagePullsOf(pod) {
		*pull.policy = corev1.PullAlways
	}
	return nil
}

func checkPullsAlways(request *Request, pod *corev1.Pod) error {
	var errs []error
	for _, pull := range imagePullsOf(pod) {
		if *pull.policy != corev1.PullAlways {
			errs = append(errs, forbidden(request, field.NotSupported(pull.path, *pull.policy, []corev1.PullPolicy{corev1.PullAlways})))
		}
	}
	if len(errs) == 1 {
		return errs[0]
	}
	return utilerrors.NewAggregate(errs)
}

type imagePull struct {
	image  string
	policy *corev1.PullPolicy
	path   *field.Path
}

func imagePullsOf(pod *corev1.Pod) []imagePull {
	var pulls []imagePull
	add := func(name string, containers []corev1.Container) {
		for i := range containers {
			path := field.NewPath("spec", name).Index(i).Child("imagePullPolicy")
			pulls = append(pulls, imagePull{containers[i].Image, &containers[i].ImagePullPolicy, path})
		}
	}
	add("initContainers", pod.Spec.InitContainers)
	add("containers", pod.Spec.Containers)
	return pulls
}
