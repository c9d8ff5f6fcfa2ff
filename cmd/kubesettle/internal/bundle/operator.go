package bundle

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/files/suggest"
)

// NoDeployment is the value of --deployment that says that no Deployment in the manifests runs the operator.
const NoDeployment = "none"

// Container identifies one container of a Deployment. The zero value means no container.
type Container struct {
	Deployment types.NamespacedName
	Name       string
}

// String returns DEPLOYMENT/CONTAINER, the form in which a user names the container.
func (c Container) String() string { return c.Deployment.Name + "/" + c.Name }

type scoredContainer struct {
	Container
	score int
}

// FindOperator finds the container in the manifests that would run the binary on a real cluster. chosen is the user's
// DEPLOYMENT[/CONTAINER], or "" to guess. If several containers are equally likely, it returns them in tied, and no operator.
func FindOperator(documents []manifest.Document, binary, chosen string) (operator Container, tied []Container, err error) {
	if chosen == NoDeployment {
		return Container{}, nil, nil
	}
	all := scoreContainers(documents, binary)
	slices.SortStableFunc(all, func(a, b scoredContainer) int { return cmp.Compare(b.score, a.score) })
	if chosen != "" {
		operator, err = findByName(all, chosen)
		return operator, nil, err
	}
	for _, c := range all {
		if c.score > 0 && c.score == all[0].score && !slices.Contains(tied, c.Container) {
			tied = append(tied, c.Container)
		}
	}
	if len(tied) == 1 {
		return tied[0], nil, nil
	}
	return Container{}, tied, nil
}

func findByName(all []scoredContainer, chosen string) (Container, error) {
	var names []string
	for _, c := range all {
		if chosen == c.Deployment.Name || chosen == c.String() {
			return c.Container, nil
		}
		names = append(names, c.Deployment.Name, c.String())
	}
	if meant, ok := suggest.Closest(chosen, names); ok {
		return Container{}, fmt.Errorf("the manifests have no Deployment %q; did you mean %q?", chosen, meant)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, "/") })
	return Container{}, fmt.Errorf("the manifests have no Deployment %q; as DEPLOYMENT/CONTAINER, they have %s", chosen, cmp.Or(strings.Join(names, ", "), "none"))
}

func scoreContainers(documents []manifest.Document, binary string) (all []scoredContainer) {
	for _, document := range documents {
		var deployment appsv1.Deployment
		if document.Object.GroupVersionKind() != appsv1.SchemeGroupVersion.WithKind("Deployment") ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(document.Object.Object, &deployment) != nil {
			continue // the API server reports an invalid Deployment later
		}
		key := types.NamespacedName{Namespace: cmp.Or(deployment.Namespace, "default"), Name: deployment.Name}
		for i, container := range deployment.Spec.Template.Spec.Containers {
			all = append(all, scoredContainer{Container{key, container.Name}, operatorScore(&deployment, i, filepath.Base(binary))})
		}
	}
	return all
}

// operatorScore rates how likely the Deployment's container at index is to run the binary, mostly by its name and image. It is 0 if
// nothing suggests an operator, as for a sample's nginx container.
func operatorScore(deployment *appsv1.Deployment, index int, binary string) (score int) {
	pod := deployment.Spec.Template.Spec
	container := pod.Containers[index]
	if strings.HasSuffix(container.Name, "-proxy") {
		return 0
	}
	image, _, _ := strings.Cut(path.Base(container.Image), ":")
	usesDownwardAPI := func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.FieldRef != nil }
	for weight, signs := range [][]bool{
		1: {index == 0 && !slices.Contains([]string{"", "default"}, pod.ServiceAccountName), slices.ContainsFunc(container.Env, usesDownwardAPI)},
		2: {hasOperatorLikeName(deployment.Name), hasOperatorLikeName(container.Name)},
		3: {strings.HasSuffix(container.Name, "-"+binary) || strings.HasSuffix(image, "-"+binary)},
		4: {container.Name == binary || image == binary || len(container.Command) > 0 && path.Base(container.Command[0]) == binary},
	} {
		for _, sign := range signs {
			if sign {
				score += weight
			}
		}
	}
	return score
}

func hasOperatorLikeName(name string) bool {
	return slices.ContainsFunc([]string{"operator", "controller", "manager"}, func(word string) bool { return strings.Contains(name, word) })
}
