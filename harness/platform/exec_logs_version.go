package platform

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

// Exec makes the cluster serve pods/exec, by which an operator runs commands in its Pods. answer
// supplies each command's output. If answer returns an error or panics, the command fails.
func Exec(answer func(pod *corev1.Pod, container string, command []string) (stdout string, err error)) Behavior {
	if answer == nil {
		return invalidBehavior("exec", errors.New("its function is nil"))
	}
	exec := func(pod *corev1.Pod, container string, command []string) (stdout string, err error) {
		err = writers.Guard("platform.Exec", func() (err error) {
			stdout, err = answer(pod.DeepCopy(), container, command)
			return err
		})
		return stdout, err
	}
	return newBehavior(behavior.Parts{Name: "exec", Exec: exec})
}

// Logs makes the cluster serve pods/log, with the text that answer returns. If answer panics, the text reports the panic.
func Logs(answer func(pod *corev1.Pod, container string) string) Behavior {
	if answer == nil {
		return invalidBehavior("logs", errors.New("its function is nil"))
	}
	log := func(pod *corev1.Pod, container string) (text string) {
		err := writers.Guard("platform.Logs", func() error {
			text = answer(pod.DeepCopy(), container)
			return nil
		})
		if err != nil {
			return err.Error()
		}
		return text
	}
	return newBehavior(behavior.Parts{Name: "logs", Log: log})
}

// Version makes the cluster act as a given Kubernetes release, such as "1.21" or "v1.31.4-gke.1183000". The cluster reports that release at
// /version. It serves the API versions that the release had, including those since removed, and no newer ones.
func Version(gitVersion string) Behavior {
	name := "version=" + gitVersion
	full := "v" + strings.TrimPrefix(strings.TrimSpace(gitVersion), "v")
	if strings.Count(full, ".") == 1 {
		full += ".0"
	}
	if parsed, err := version.ParseSemantic(full); err != nil || parsed.Major() != 1 {
		return invalidBehavior(name, fmt.Errorf(`%q is not a version such as "1.21" or "v1.31.0"`, gitVersion))
	}
	return newBehavior(behavior.Parts{Name: name, Version: full})
}
