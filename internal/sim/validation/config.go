package validation

import (
	"bytes"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const immutableMessage = "field is immutable when `immutable` is set"

// checkData validates the keys of a ConfigMap's or Secret's data, and returns the total size of the values.
func checkData[V string | []byte](p fieldValidator, data map[string]V) int {
	size := 0
	for _, key := range sortedKeys(data) {
		p.key(key).checkFormat(key, dataKey)
		size += len(data[key])
	}
	return size
}

func checkConfigMap(root fieldValidator, configMap *corev1.ConfigMap) {
	size := checkData(root.child("data"), configMap.Data) + checkData(root.child("binaryData"), configMap.BinaryData)
	if size > corev1.MaxSecretSize {
		root.child("").tooLong(corev1.MaxSecretSize)
	}
	for _, key := range sortedKeys(configMap.BinaryData) {
		if _, twice := configMap.Data[key]; twice {
			root.child("data").key(key).invalid(key, "duplicate of key present in binaryData")
		}
	}
}

// checkStaysImmutable forbids unsetting "immutable", and reports whether the stored object is immutable.
func checkStaysImmutable(root fieldValidator, immutable, old *bool) bool {
	was := ptr.Deref(old, false)
	if was && !ptr.Deref(immutable, false) {
		root.child("immutable").forbidden(immutableMessage)
	}
	return was
}

func checkConfigMapUpdate(root fieldValidator, configMap, old *corev1.ConfigMap) {
	if !checkStaysImmutable(root, configMap.Immutable, old.Immutable) {
		return
	}
	if !maps.Equal(configMap.Data, old.Data) {
		root.child("data").forbidden(immutableMessage)
	}
	if !maps.EqualFunc(configMap.BinaryData, old.BinaryData, bytes.Equal) {
		root.child("binaryData").forbidden(immutableMessage)
	}
}

func checkSecret(root fieldValidator, secret *corev1.Secret) {
	p := root.child("data")
	if checkData(p, secret.Data) > corev1.MaxSecretSize {
		p.tooLong(corev1.MaxSecretSize)
	}
	has := func(key string) bool { _, ok := secret.Data[key]; return ok }
	switch secret.Type {
	case corev1.SecretTypeServiceAccountToken:
		root.child("metadata", "annotations").key(corev1.ServiceAccountNameKey).requireValue(secret.Annotations[corev1.ServiceAccountNameKey])
	case corev1.SecretTypeDockercfg:
		checkJSONKey(p, secret.Data, corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		checkJSONKey(p, secret.Data, corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		if !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey) {
			p.key(corev1.BasicAuthUsernameKey).required("")
			p.key(corev1.BasicAuthPasswordKey).required("")
		}
	case corev1.SecretTypeSSHAuth:
		p.key(corev1.SSHAuthPrivateKey).requireValue(string(secret.Data[corev1.SSHAuthPrivateKey]))
	case corev1.SecretTypeTLS:
		for _, key := range []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
			if !has(key) {
				p.key(key).required("")
			}
		}
	}
}

func checkJSONKey(p fieldValidator, data map[string][]byte, key string) {
	value, ok := data[key]
	if !ok {
		p.key(key).required("")
	} else if err := json.Unmarshal(value, &map[string]any{}); err != nil {
		p.key(key).invalid("<secret contents redacted>", err.Error())
	}
}

func checkSecretUpdate(root fieldValidator, secret, old *corev1.Secret) {
	root.child("type").immutable(secret.Type, old.Type)
	if checkStaysImmutable(root, secret.Immutable, old.Immutable) && !maps.EqualFunc(secret.Data, old.Data, bytes.Equal) {
		root.child("data").forbidden(immutableMessage)
	}
}
