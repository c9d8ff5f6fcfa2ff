package apiserver

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// podAndContainer returns the Pod and the container that a log or exec request is for.
func (c *httpCall) podAndContainer() (*corev1.Pod, string, error) {
	entry, err := c.storedEntry()
	if err != nil {
		return nil, "", err
	}
	pod, name := entry.Object.(*corev1.Pod), c.params.Get("container")
	var names []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		names = append(names, container.Name)
	}
	for _, container := range pod.Spec.EphemeralContainers {
		names = append(names, container.Name)
	}
	switch {
	case name == "" && len(pod.Spec.Containers) == 1:
		name = names[0]
	case name == "":
		return nil, "", apierrors.NewBadRequest(fmt.Sprintf("a container name must be specified for pod %s, choose one of: %v", pod.Name, names))
	case !slices.Contains(names, name):
		return nil, "", apierrors.NewBadRequest(fmt.Sprintf("container %s is not valid for pod %s", name, pod.Name))
	}
	return pod.DeepCopy(), name, nil
}

func (c *httpCall) serveLog() (response, error) {
	pod, container, err := c.podAndContainer()
	if err != nil {
		return response{}, err
	}
	if c.server.options.Log == nil {
		c.server.reportUnsupported(c.ctx, false, "pods/log, which was answered with an empty log")
		return sendText("")
	}
	return sendText(c.server.options.Log(pod, container))
}
