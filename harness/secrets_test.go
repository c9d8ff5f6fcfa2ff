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
	setSecret := func(r widgetReconcile, value string) error {
		secret := &corev1.Secret{ObjectMeta: r.childMeta("login")}
		_, err := controllerutil.CreateOrUpdate(r.ctx, r, secret, func() error {
			secret.Data = map[string][]byte{"password": []byte(value)}
			secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: fmt.Sprintf(`{"stringData":{"password":%q}}`, value)}
			return nil
		})
		return err
	}
	for name, act := range map[string]reconcileFunc{
		"in a loop": func(r widgetReconcile) error { return setSecret(r, password+rand.String(6)) },
		"in an error": func(r widgetReconcile) error {
			return errors.Join(setSecret(r, password), fmt.Errorf("login with %s failed", password))
		},
		"in a copy": func(r widgetReconcile) error {
			return errors.Join(setSecret(r, password), r.setConfig("dsn", password+"@"+rand.String(6)))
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

func TestACredentialIsHiddenWhereverItWentAndAWordIsNot(t *testing.T) {
	t.Parallel()
	const password = "Xy7-kq93Lmz"
	login := &corev1.Secret{StringData: map[string]string{"username": "postgres", "uri": "postgres://postgres:" + password + "@db/shop"}}
	login.Namespace, login.Name = "shop", "login"
	basic := base64.StdEncoding.EncodeToString([]byte("postgres:" + password))
	for name, act := range map[string]reconcileFunc{
		"in a name": func(r widgetReconcile) error {
			return r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: r.childMeta("postgres-" + password)})
		},
		"in a key":   func(r widgetReconcile) error { return r.setConfig("postgres."+password, rand.String(6)) },
		"in a panic": func(widgetReconcile) error { panic(fmt.Sprintf("postgres refused %v", []byte(password))) },
		"encoded":    func(r widgetReconcile) error { return r.setConfig("postgres", rand.String(6)+" "+basic) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario(operator("op", act))
			s.Objects, s.SkipCause = append(s.Objects, login), true
			inEveryFormat(t, expect(t, s, reports.Diverged, "postgres", "<redacted>"), func(format reports.Format, text string) {
				for _, form := range []string{password[4:], basic[12:24], strings.Trim(fmt.Sprintf("%d", []byte(password)), "[]")} {
					if strings.Contains(text, form) {
						t.Errorf("%s shows %q", format, form)
					}
				}
			})
		})
	}
}
