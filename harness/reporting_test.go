package harness_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

func inEveryFormat(t *testing.T, result *reports.Result, check func(format reports.Format, text string)) {
	t.Helper()
	for _, format := range []reports.Format{reports.Text, reports.JSON, reports.JUnit, reports.SARIF, reports.Markdown, reports.HTML} {
		var text strings.Builder
		if err := result.Write(&text, format); err != nil {
			t.Fatal(err)
		}
		check(format, text.String())
	}
}

func TestNoFormatShowsASecretInAnyEncoding(t *testing.T) {
	t.Parallel()
	// The password contains marker, which none of the encodings below alters except base64. So a report that contains marker has leaked
	// the password. pin is a second Secret value, too short for search-and-replace redaction. Reports must hide it all the same.
	const marker, pin = "XYZZY", "XYZZY"
	const password = marker + `<&>"/ ?` + marker
	login := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "login"}, Data: map[string][]byte{"password": []byte(password)}}
	asJSON, _ := json.Marshal(password)
	flip := func(r widgetReconcile, set func(*corev1.Secret)) error {
		secret := &corev1.Secret{ObjectMeta: r.childMeta("pin")}
		_, err := controllerutil.CreateOrUpdate(r.ctx, r, secret, func() error {
			if secret.Data != nil {
				secret.Data, secret.Annotations = nil, nil
			} else {
				set(secret)
			}
			return nil
		})
		return err
	}
	for name, test := range map[string]struct {
		act      reconcileFunc
		platform []platform.Behavior
		steps    []harness.Step
	}{
		"whole maps that come and go": {act: func(r widgetReconcile) error {
			return flip(r, func(s *corev1.Secret) {
				s.Data = map[string][]byte{"pin": []byte(pin)}
				s.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"stringData":{"pin":"` + pin + `"}}`}
			})
		}},
		"added by admission": {
			act: func(r widgetReconcile) error { return flip(r, func(*corev1.Secret) {}) },
			platform: []platform.Behavior{platform.Mutator("vault", func(s *corev1.Secret) {
				if s.Name == "pin" {
					s.Data = map[string][]byte{"pin": []byte(pin)}
				}
			})},
		},
		"in JSON": {act: func(r widgetReconcile) error { return r.setConfig("applied", string(asJSON)+rand.String(6)) }},
		"in a URL": {act: func(widgetReconcile) error {
			return fmt.Errorf("dial db://%s@db?p=%s", url.UserPassword("app", password), url.QueryEscape(password))
		}},
		"in a panic": {act: func(widgetReconcile) error { panic("bad password " + password) }},
		"in an assertion": {act: setsFixedConfig, steps: []harness.Step{
			harness.Assert("logs in", func(context.Context, client.Client) error { return errors.New("refused " + password) }),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario(operator("op", test.act))
			s.Objects, s.Platform, s.Steps = append(s.Objects, login), test.platform, test.steps
			inEveryFormat(t, expect(t, s, reports.Diverged, "<redacted>"), func(format reports.Format, text string) {
				for _, form := range []string{marker, base64.StdEncoding.EncodeToString([]byte(marker[:3]))} {
					if at := strings.Index(text, form); at >= 0 {
						t.Errorf("%s shows %.60q", format, text[at:])
					}
				}
			})
		})
	}
}

func TestAnObjectsTextStaysTextInEveryFormat(t *testing.T) {
	t.Parallel()
	const markup = "</script><img src=x>]]>\x1b[2J\u202e\x00"
	s := scenario(operator("op", func(r widgetReconcile) error {
		return errors.Join(r.setConfig("key", markup+rand.String(6)), errors.New(markup))
	}))
	s.SkipCause = true
	inEveryFormat(t, expect(t, s, reports.Diverged, "<img src=x>"), func(format reports.Format, text string) {
		if strings.ContainsAny(text, "\x1b\u202e\x00") || format == reports.HTML && strings.Contains(text, "<img") {
			t.Errorf("%s lets the object's text through", format)
		}
	})
}

func TestAFingerprintSurvivesSeedsAndLinesButNotAnotherField(t *testing.T) {
	t.Parallel()
	find := func(seed uint64, key string) reports.Finding {
		s := scenario(operator("op", func(r widgetReconcile) error {
			r.widget.SetAnnotations(map[string]string{key: rand.String(6)})
			if seed == 1 {
				return r.Update(r.ctx, r.widget)
			}
			return r.Update(r.ctx, r.widget)
		}))
		s.Seed, s.SkipCause = seed, true
		return expect(t, s, reports.Diverged).Findings[0]
	}
	first, moved, other := find(1, "salt"), find(2, "salt"), find(1, "pepper")
	if first.Site.Line == moved.Site.Line || first.Fingerprint != moved.Fingerprint || first.Fingerprint == other.Fingerprint {
		t.Errorf("at %s it is %s, at %s %s, and on another field %s", first.Site, first.Fingerprint, moved.Site, moved.Fingerprint, other.Fingerprint)
	}
}
