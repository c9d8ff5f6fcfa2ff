package platform

import (
	"crypto/sha256"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

const (
	pullSecretRefAnnotation     = "openshift.io/internal-registry-pull-secret-ref"
	pullSecretAccountAnnotation = "openshift.io/internal-registry-auth-token.service-account"
	pullSecretBindingAnnotation = "openshift.io/internal-registry-auth-token.binding"

	registryDockercfg = `{"image-registry.openshift-image-registry.svc:5000":{"username":"serviceaccount","password":"simulated"}}`
	suffixLength      = 5
)

// boundPullSecretController returns the pull secret controller of OpenShift 4.16 and later. It keeps one Secret for
// each ServiceAccount, always under the same name.
func boundPullSecretController() controller.Controller {
	return writers.New("openshift.io/image-registry-pull-secrets_service-account-controller", writers.Existing(syncBoundPullSecret),
		writers.On(serviceAccountKind), accountOfRemovedSecret)
}

func accountOfRemovedSecret(_ controller.Reader, event controller.Event) []controller.Key {
	if event.New != nil || event.Old.GetAnnotations()[pullSecretAccountAnnotation] == "" {
		return nil
	}
	return []controller.Key{{Kind: serviceAccountKind, Namespace: event.Old.GetNamespace(), Name: event.Old.GetAnnotations()[pullSecretAccountAnnotation]}}
}

func syncBoundPullSecret(writer controller.Client, account *corev1.ServiceAccount) error {
	if !needsPullSecret(writer, account) {
		return nil
	}
	name := secretPrefix(account, "dockercfg") + suffixFrom(string(account.UID))
	if writer.Get(secretKind, account.Namespace, name) == nil {
		secret := dockercfgSecret(name, account, map[string]string{pullSecretAccountAnnotation: account.Name, pullSecretBindingAnnotation: "bound"})
		if err := writers.Create(writer, secret, "ServiceAccount "+account.Name+" has no pull secret"); err != nil {
			return err
		}
	}
	return writers.Update(writer, account, "it does not refer to its pull secret", func(a *corev1.ServiceAccount) {
		annotate(a, pullSecretRefAnnotation, name)
		addPullSecretReferences(a, name)
	})
}

// leakingPullSecretController returns the pull secret controller of OpenShift up to 4.15. If a ServiceAccount lists its pull secret in
// neither secrets nor imagePullSecrets, this controller creates a new one, and the old Secret is never deleted.
func leakingPullSecretController() controller.Controller {
	return writers.New("openshift-controller-manager", writers.Existing(syncLeakingPullSecret), writers.On(serviceAccountKind))
}

func syncLeakingPullSecret(writer controller.Client, account *corev1.ServiceAccount) error {
	if !needsPullSecret(writer, account) {
		return nil
	}
	name, listed := listedPullSecret(account)
	if !listed {
		var err error
		if name, err = createSecretPair(writer, account); err != nil {
			return err
		}
	}
	return writers.Update(writer, account, "its pull secret is not in both secrets and imagePullSecrets", func(a *corev1.ServiceAccount) {
		addPullSecretReferences(a, name)
	})
}

func listedPullSecret(account *corev1.ServiceAccount) (name string, ok bool) {
	prefix := secretPrefix(account, "dockercfg")
	for _, reference := range account.ImagePullSecrets {
		if strings.HasPrefix(reference.Name, prefix) {
			return reference.Name, true
		}
	}
	for _, reference := range account.Secrets {
		if strings.HasPrefix(reference.Name, prefix) {
			return reference.Name, true
		}
	}
	return "", false
}

// createSecretPair creates two Secrets for a ServiceAccount: a token Secret, and a pull secret whose
// owner is the token Secret. It returns the pull secret's name.
func createSecretPair(writer controller.Client, account *corev1.ServiceAccount) (string, error) {
	reason := "ServiceAccount " + account.Name + " lists no pull secret"
	suffix := suffixFrom(string(account.UID) + account.ResourceVersion)
	annotations := map[string]string{corev1.ServiceAccountNameKey: account.Name, corev1.ServiceAccountUIDKey: string(account.UID)}
	token := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: secretPrefix(account, "token") + suffix, Annotations: annotations},
		Type:       corev1.SecretTypeServiceAccountToken,
	}
	if err := writers.Create(writer, token, reason); err != nil {
		return "", err
	}
	name := secretPrefix(account, "dockercfg") + suffix
	owner := writer.Get(secretKind, token.Namespace, token.Name)
	if owner == nil {
		owner = account // The token Secret is already gone, so the ServiceAccount owns the pull secret instead.
	}
	return name, writers.Create(writer, dockercfgSecret(name, owner, annotations), reason)
}

func needsPullSecret(reader controller.Reader, account *corev1.ServiceAccount) bool {
	return account.DeletionTimestamp == nil && writers.AcceptsObjects(reader, account.Namespace)
}

func addPullSecretReferences(account *corev1.ServiceAccount, name string) {
	if !slices.ContainsFunc(account.Secrets, func(r corev1.ObjectReference) bool { return r.Name == name }) {
		account.Secrets = append(account.Secrets, corev1.ObjectReference{Name: name})
	}
	if reference := (corev1.LocalObjectReference{Name: name}); !slices.Contains(account.ImagePullSecrets, reference) {
		account.ImagePullSecrets = append(account.ImagePullSecrets, reference)
	}
}

func dockercfgSecret(name string, owner client.Object, annotations map[string]string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: name, Annotations: annotations, OwnerReferences: ownerReferencesTo(owner)},
		Type:       corev1.SecretTypeDockercfg,
		Data:       map[string][]byte{corev1.DockerConfigKey: []byte(registryDockercfg)},
	}
}

// secretPrefix returns the start of a Secret's name, such as "default-token-". It truncates a long
// ServiceAccount name, so that the Secret's name stays within Kubernetes' length limit.
func secretPrefix(account *corev1.ServiceAccount, use string) string {
	const longest = 230
	return strings.TrimRight(account.Name[:min(len(account.Name), longest)], "-.") + "-" + use + "-"
}

// suffixFrom returns a text that looks like the suffix of a generated name, and is the same on every run.
func suffixFrom(seed string) string {
	sum := sha256.Sum256([]byte(seed))
	for i := range suffixLength {
		sum[i] &= 0x7f // Keep each byte ASCII, since SafeEncodeString reads its input as UTF-8.
	}
	return rand.SafeEncodeString(string(sum[:suffixLength]))
}
