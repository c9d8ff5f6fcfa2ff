package harness_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubesettle/kubesettle/reports"
)

func TestSecretValuesReachNoReport(t *testing.T) {
	t.Parallel()
	const password = "hunter2hunter2"
	setSecret := func(p pass, value string) error {
		secret := &corev1.Secret{ObjectMeta: p.child("login")}
		_, err := controllerutil.CreateOrUpdate(p.ctx, p, secret, func() error {
			secret.Data = map[string][]byte{"password": []byte(value)}
			secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: fmt.Sprintf(`{"stringData":{"password":%q}}`, value)}
			return nil
		})
		return err
	}
	for name, act := range map[string]behaviour{
		"in a loop": func(p pass) error { return setSecret(p, password+rand.String(6)) },
		"in an error": func(p pass) error {
			return errors.Join(setSecret(p, password), fmt.Errorf("login with %s failed", password))
		},
		"in a copy": func(p pass) error {
			return errors.Join(setSecret(p, password), p.setConfig("dsn", password+"@"+rand.String(6)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out bytes.Buffer
			if err := expect(t, scenario(operator("op", act)), reports.Diverged, "<redacted>").Write(&out, reports.JSON); err != nil {
				t.Fatal(err)
			}
			for _, form := range []string{password, base64.StdEncoding.EncodeToString([]byte(password[:12]))} {
				if strings.Contains(out.String(), form) {
					t.Errorf("the JSON holds %q", form)
				}
			}
		})
	}
}
