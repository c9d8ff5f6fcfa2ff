package envtest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestARedirectionComesOffWhole(t *testing.T) {
	h := &webhookServer{baseURL: "https://127.0.0.1:1/secret", caBundle: []byte("authority")}
	for kind, test := range map[schema.GroupKind]struct{ text, redirected string }{
		mutatingKind:   {`webhooks: [{name: a}]`, `"expression":"false"`},
		validatingKind: {`webhooks: [{name: a, matchConditions: [{name: own, expression: "true"}]}]`, `"expression":"false"`},
		crdKind:        {`{metadata: {name: a}, spec: {conversion: {webhook: {clientConfig: {service: {name: hooks, port: 443}}}}}}`, `"url":"` + h.baseURL},
	} {
		original, content := parse(t, test.text), parse(t, test.text).Object
		h.redirect(kind, content, content)
		redirected, _ := json.Marshal(content)
		plain, _ := json.Marshal(original.Object)
		if !strings.Contains(string(redirected), test.redirected) || strings.Contains(string(redirected), "service") {
			t.Errorf("the server would call the webhook of %s", redirected)
		}
		for _, form := range []string{`%s`, `{"items":[%s]}`, `{"object":%s}`} {
			if difference := cmp.Diff(fmt.Sprintf(form+"\n", plain), string(removeRedirect(kind, fmt.Appendf(nil, form, redirected)))); difference != "" {
				t.Errorf("a %s reads back differently (-want +got):\n%s", kind.Kind, difference)
			}
		}
	}
}
