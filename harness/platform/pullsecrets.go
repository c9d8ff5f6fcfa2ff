package platform

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

// PullSecrets adds the named image pull secrets to each namespace's default ServiceAccount, as that ServiceAccount is created.
// ServiceAccount admission then copies them into each Pod that lists no pull secrets.
func PullSecrets(names ...string) Behavior {
	return newBehavior(behavior.Parts{
		Name:    formatSelection("pull-secrets", names),
		Err:     checkSecretNames(names),
		Plugins: []admission.Plugin{admission.Mutate("pull secrets", addPullSecrets(slices.Clone(names)))},
	})
}

func addPullSecrets(names []string) func(*admission.Request, *corev1.ServiceAccount) error {
	return func(request *admission.Request, account *corev1.ServiceAccount) error {
		if request.Operation != admission.Create || account.Name != defaultServiceAccount {
			return nil
		}
		for _, name := range names {
			reference := corev1.LocalObjectReference{Name: name}
			if !slices.Contains(account.ImagePullSecrets, reference) {
				account.ImagePullSecrets = append(account.ImagePullSecrets, reference)
			}
		}
		return nil
	}
}

func checkSecretNames(names []string) error {
	if len(names) == 0 {
		return errors.New(`name at least one Secret, such as "regcred"`)
	}
	for _, name := range names {
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			return fmt.Errorf("%q cannot be the name of a Secret: %s", name, problems[0])
		}
	}
	return nil
}
