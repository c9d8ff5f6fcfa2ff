package auditlog

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/internal/live/rawjson"
)

// Secrets takes the request body, the response body and the webhook patches of a write to a Secret, and returns each as a Secret object.
// The caller can then collect every secret value in them, to redact it from reports.
func Secrets(request, response []byte, webhooks []Webhook) (secrets []*unstructured.Unstructured) {
	bodies := [][]byte{request, response}
	for _, webhook := range webhooks {
		bodies = append(bodies, webhook.Patch)
	}
	for _, body := range bodies {
		if len(body) > 0 {
			secrets = append(secrets, asSecret(body))
		}
	}
	return secrets
}

func asSecret(body []byte) *unstructured.Unstructured {
	secret := &unstructured.Unstructured{Object: map[string]any{}}
	switch content := rawjson.Decode(body).(type) {
	case map[string]any:
		secret.Object = content
	case []any:
		for _, item := range content {
			operation, _ := item.(map[string]any)
			if path, _ := operation["path"].(string); len(path) > 1 && operation["value"] != nil {
				// Ignore a patch operation whose path is impossible in a Secret. The API server would reject it too.
				_ = unstructured.SetNestedField(secret.Object, operation["value"], strings.Split(path[1:], "/")...)
			}
		}
	}
	secret.SetAPIVersion("v1")
	secret.SetKind("Secret")
	return secret
}
