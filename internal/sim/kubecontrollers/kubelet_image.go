package kubecontrollers

import (
	"crypto/sha256"
	"fmt"

	"github.com/distribution/reference"
)

// pulledImage returns the image and imageID for a container's status, as containerd reports them. For example, "nginx" is reported as
// "docker.io/library/nginx:latest". An image that is pinned by digest is reported as just "sha256:...".
func pulledImage(image string) (name, id string) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		// No container runtime could pull an image with this malformed name. The Pod runs anyway, because a Pod that never
		// starts could hide a loop.
		return image, image + "@" + digestOf(image)
	}
	if _, pinned := named.(reference.Digested); pinned {
		return digestOf(named.String()), named.String()
	}
	return named.String(), named.Name() + "@" + digestOf(named.String())
}

func digestOf(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
