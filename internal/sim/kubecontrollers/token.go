package kubecontrollers

import (
	"encoding/base64"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// tokenController fills in Secrets of type service-account-token, and deletes
// those whose ServiceAccount is missing.
func tokenController() controller.Controller {
	return &funcController{
		name:      "serviceaccount-token-controller",
		watches:   watches{secretKind: enqueueObjectIf(isTokenSecret), serviceAccountKind: enqueueSecretsOfDeletedAccount},
		syncFuncs: syncFuncs{secretKind: syncWithoutRequeue(syncToken)},
	}
}

func isTokenSecret(secret *corev1.Secret) bool {
	return secret.Type == corev1.SecretTypeServiceAccountToken && !isDeleting(secret)
}

func enqueueSecretsOfDeletedAccount(_ controller.Reader, event controller.Event) []controller.Key {
	if event.New != nil {
		return nil
	}
	return []controller.Key{keyOf(secretKind, event.Old.GetNamespace(), "")}
}

func syncToken(writer controller.Client, secret *corev1.Secret) error {
	if !isTokenSecret(secret) {
		return nil
	}
	name, uid := secret.Annotations[corev1.ServiceAccountNameKey], secret.Annotations[corev1.ServiceAccountUIDKey]
	account, ok := getObject[*corev1.ServiceAccount](writer, serviceAccountKind, secret.Namespace, name)
	if !ok || uid != "" && uid != string(account.UID) {
		return deleteObject(writer, secret, "its ServiceAccount "+name+" does not exist")
	}
	keys := []string{corev1.ServiceAccountTokenKey, corev1.ServiceAccountNamespaceKey, corev1.ServiceAccountRootCAKey}
	if !slices.ContainsFunc(keys, func(key string) bool { return len(secret.Data[key]) == 0 }) {
		return nil
	}
	_, err := updateObject(writer, secret, "it lacks the token of ServiceAccount "+name, func(secret *corev1.Secret) {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, corev1.ServiceAccountUIDKey, string(account.UID))
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		for i, value := range []string{unsignedToken(secret, account), secret.Namespace, rootCA} {
			if len(secret.Data[keys[i]]) == 0 {
				secret.Data[keys[i]] = []byte(value)
			}
		}
	})
	return err
}

// unsignedToken returns a token that parses as a JWT, but is not signed.
func unsignedToken(secret *corev1.Secret, account *corev1.ServiceAccount) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"iss":"kubernetes/serviceaccount","sub":"system:serviceaccount:%s:%s","jti":%q}`, account.Namespace, account.Name, secret.UID)
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}
