package stub

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/exec"
)

func validateLabels(labels map[string]string) error {
	return validation.ValidateLabels(labels, field.NewPath("labels")).ToAggregate()
}

// ForExec returns the first stub that answers a command in the named Pod.
func ForExec(stubs []Stub, pod string, command []string) (Stub, bool) {
	at := slices.IndexFunc(stubs, func(s Stub) bool {
		return s.Exec != "" && Matches(s.Exec, strings.Join(command, " ")) && (s.Pod == "" || Matches(s.Pod, pod))
	})
	if at < 0 {
		return Stub{}, false
	}
	return stubs[at], true
}

// Exec answers pods/exec from the stubs.
func Exec(stubs []Stub, pod *corev1.Pod, command []string) (stdout string, err error) {
	s, found := ForExec(stubs, pod.Name, command)
	switch {
	case !found:
		err = errors.New("no stub answers this command")
	case s.ExitCode != 0:
		err = exec.CodeExitError{Err: fmt.Errorf("command terminated with exit code %d", s.ExitCode), Code: int(s.ExitCode)}
	}
	return s.Stdout, err
}

// Label adds the labels of the matching stubs to a running Pod. It never changes a label that the Pod already has, so that a stub
// does not fight the operator. If two stubs set one label, the first wins.
func Label(stubs []Stub, pod *corev1.Pod) {
	if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
		return
	}
	for _, s := range stubs {
		if len(s.Labels) > 0 && Matches(s.Pod, pod.Name) {
			labels := maps.Clone(s.Labels)
			maps.Copy(labels, pod.Labels)
			pod.Labels = labels
		}
	}
}
