package platform

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

// ImageMirror is a webhook that puts a registry, such as "mirror.example.com",
// in front of every image that a Pod is created with or updated to.
func ImageMirror(registry string) Behavior {
	name := "image-mirror=" + registry
	prefix := strings.TrimSuffix(registry, "/") + "/"
	if prefix == "/" || strings.Contains(prefix, "//") || strings.ContainsAny(prefix, " \t\n@,") {
		return invalidBehavior(name, fmt.Errorf(`%q is not a registry; give a host and at most a path, such as "mirror.example.com"`, registry))
	}
	mirror := func(request *admission.Request, pod *corev1.Pod) error {
		for _, container := range podspec.Containers(&pod.Spec) {
			if container.Image != "" && !strings.HasPrefix(container.Image, prefix) && !hadSameImage(request, container) {
				container.Image = prefix + container.Image
			}
		}
		return nil
	}
	return newBehavior(behavior.Parts{Name: name, Plugins: []admission.Plugin{admission.Mutate("image mirror webhook", mirror)}})
}

// hadSameImage reports whether the Pod already had this container, with this image, before the update. ImageMirror leaves such a container
// alone. A sidecar that another webhook injected after ImageMirror ran would otherwise have its image rewritten on the Pod's next update.
func hadSameImage(request *admission.Request, container *corev1.Container) bool {
	old, ok := request.Old.(*corev1.Pod)
	return ok && slices.ContainsFunc(podspec.Containers(&old.Spec), func(c *corev1.Container) bool {
		return c.Name == container.Name && c.Image == container.Image
	})
}

// AlwaysPullImages turns on the admission plugin of that name, which sets every
// container's imagePullPolicy to Always.
func AlwaysPullImages() Behavior {
	return newBehavior(behavior.Parts{Name: "always-pull-images", Early: []admission.Plugin{admission.AlwaysPullImages()}})
}
