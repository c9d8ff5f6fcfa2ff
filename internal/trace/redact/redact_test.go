package redact

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

func secret(pairs ...string) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, Data: map[string][]byte{}}
	for i := 0; i < len(pairs); i += 2 {
		s.Data[pairs[i]] = []byte(pairs[i+1])
	}
	return s
}

func secretsWith(pairs ...string) *Secrets {
	s := new(Secrets)
	s.Learn(secret(pairs...))
	return s
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func randomBytes(seed byte, n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestAValueIsHiddenInEveryForm(t *testing.T) {
	for _, value := range []string{`k9"Zx&<q>? ü/7~w`, "correct horse battery", "hunter2", randomBytes(1, 32)} {
		s := secretsWith("password", value)
		marshalled, _ := json.Marshal(strings.ToValidUTF8(value, ""))
		forms := map[string]string{
			"plain": value, "quoted": fmt.Sprintf("%q", value), "quoted twice": fmt.Sprintf("%q", fmt.Sprintf("%q", value)),
			"query": url.QueryEscape(value), "path": url.PathEscape(value), "HTML": html.EscapeString(value),
			"base64": b64(value), "base64 twice": b64(b64(value)), "after a user": b64("me:" + value), "after another": b64("root:" + value),
			"base64url": base64.RawURLEncoding.EncodeToString([]byte(value)), "base32": base32.StdEncoding.EncodeToString([]byte(value)),
			"hex": hex.EncodeToString([]byte(value)), "upper hex": fmt.Sprintf("%X", value),
			"bytes": fmt.Sprintf("%d", []byte(value)), "Go bytes": strings.TrimPrefix(fmt.Sprintf("%#v", []byte(value)), "[]byte"),
		}
		if isText(value) {
			forms["JSON"] = string(marshalled)
			wrapped := b64(strings.Repeat("#", 52) + "\n" + value)
			forms["wrapped"] = wrapped[:76] + "\n  " + wrapped[76:]
		}
		for name, form := range forms {
			if got := s.Scrub("got (" + form + ") back"); strings.Trim(got[len("got ("):len(got)-len(") back")], `"\[]{}`) != Mark {
				t.Errorf("%q as %s: %q", value, name, got)
			}
		}
	}
}

func TestAPartOfAValueIsHidden(t *testing.T) {
	for _, part := range []string{"Xy7-kq_93Lmz", "open-sesame", "swordfish"} {
		for name, value := range map[string]string{
			"URL":        "amqp://app:" + part + "@mq:5672/",
			"MySQL":      "app:" + part + "@tcp(db:3306)/shop",
			"query":      "jdbc:postgresql://db/shop?user=app&password=" + part + "&ssl=true",
			"keywords":   "host=db password=" + part + " sslmode=disable",
			"semicolons": "Server=db;Pwd=" + part + ";",
			"INI":        "[default]\naws_secret_access_key = " + part + "\n",
			"YAML":       "db:\n  password: '" + part + "'\n",
			"JSON":       `{"db":{"password":"` + part + `"}}`,
			"Docker":     `{"auths":{"example.com":{"auth":"` + b64("ci:"+part) + `"}}}`,
			"XML":        "<db>\n<password>" + part + "</password>\n</db>",
			"netrc":      "machine db login app password " + part,
			"pgpass":     "db:5432:shop:app:" + part + "\n",
		} {
			if got := secretsWith("config", value).Scrub("refused " + part + " for app"); got != "refused "+Mark+" for app" {
				t.Errorf("%s in %s: %q", part, name, got)
			}
		}
	}
}

func TestAFragmentOfAKeyIsHidden(t *testing.T) {
	token, body := "ghp_"+hex.EncodeToString([]byte(randomBytes(2, 18))), b64(randomBytes(3, 96))
	s := secretsWith("token", token, "tls.key", "-----BEGIN EC PRIVATE KEY-----\n"+body[:64]+"\n"+body[64:]+"\n-----END EC PRIVATE KEY-----\n")
	for _, part := range []string{token[4:14], token[9:19], strings.ToUpper(token), body[:64], body[70:100], body} {
		if got := s.Scrub("(" + part + ")"); got != "("+Mark+")" {
			t.Errorf("%s: %s", part, got)
		}
	}
	if got := s.Excerpt("a "+token+" b", 0, 5); got != "a "+Mark {
		t.Errorf("a cut shows %q", got)
	}
}

func TestOrdinaryWordsStay(t *testing.T) {
	s := new(Secrets)
	cluster := &unstructured.Unstructured{}
	cluster.SetGroupVersionKind(schema.GroupVersionKind{Group: "clickhouse.example.com", Kind: "Cluster"})
	cluster.SetName("orders-db")
	s.Learn(secret("username", "postgres", "password", "postgres", "provider", "rabbitmq", "tier", "production", "host", "mq.shop.svc",
		"port", "5672", "tls", "true", "admin-password", "clickhouse", "owner", "orders-db", "root-password", "redis",
		"uri", "postgres://postgres:Zk29dk3Lq@mq.shop.svc:5672/orders", "conf", "log.level = warning\nlisteners = default\n",
		"secrets.yaml", "# the settings\ndatabase:\n  strategy: rolling-update\n", "token", "e30."+b64(`{"sub":"system:serviceaccount:shop:web"}`)), cluster)
	for _, text := range []string{
		`ConfigMap "postgres-config" not found`, "role postgres does not exist", "spec.rabbitmq.additionalConfig", "starting rabbitmq in production",
		"dial mq.shop.svc:5672: true", "clickhouse is down", "orders-db", "redis-0 and spec.redis.image", "a warning for default",
		"database: no rolling-update for system:serviceaccount:shop:web",
		"cannot get token: timed out", "converges without pull-secrets=regcred", "tolerations[key=dedicated]", `secret="shop/login"`,
		"oci://example.com:5000/app@sha256:0a1b2c3d4e5f", "password=$(PASSWORD)", "automountServiceAccountToken: false", "2026-01-02T03:04:05Z",
	} {
		if got := s.Scrub(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
	if got := s.Scrub(`login with "redis" failed`); strings.Contains(got, "redis") {
		t.Errorf("a password that stands alone shows: %s", got)
	}
}

func TestWhatNobodyNamedIsHiddenByItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"dial db://app:letmein@db/x":                                        "dial db://app:<redacted>@db/x",
		"run --api-token=letmein --debug":                                   "run --api-token=<redacted> --debug",
		`{"msg":"{\"password\":\"a b c\"}"}`:                                `{"msg":"{\"password\":\"<redacted>\"}"}`,
		"db:\n  password: letmein\n":                                        "db:\n  password: <redacted>\n",
		"Authorization: Bearer a1b2c3d4.e5":                                 "Authorization: Bearer <redacted>",
		"-----BEGIN PRIVATE KEY-----\n  abc\n  -----END PRIVATE KEY----- x": "-----BEGIN PRIVATE KEY-----<redacted>-----END PRIVATE KEY----- x",
	} {
		if got := new(Secrets).Scrub(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheOperatorsSettingsAreHidden(t *testing.T) {
	s := new(Secrets)
	s.LearnEnv("DB_PASS=open-sesame", "DATABASE_URL=mysql://u:letmeinnow@db/x", "OTHER=q8Zk2mPw", "LOG_LEVEL=debug", "RELATED_IMAGE=example.com/app:3f9c2ab")
	s.LearnArgs("/tmp/go-build123456/manager", "--api-token=abracadabra", "--password", "hocus-pocus", "--controller", "my-tablets", "--token-file=/etc/token", "-k", "x", "-z", "A1b2C3d4")
	const public = "debug example.com/app:3f9c2ab my-tablets /etc/token go-build123456"
	if got := s.Scrub("open-sesame letmeinnow q8Zk2mPw abracadabra hocus-pocus A1b2C3d4 " + public); got != strings.Repeat(Mark+" ", 6)+public {
		t.Error(got)
	}
}

func TestACredentialIsHiddenThoughItsNameEndsInWhoseItIs(t *testing.T) {
	s := new(Secrets)
	s.Learn(secret("password-db", "Summer.2024", "password_user", "correct-horse-battery", "auth-user", "postgres", "password-policy", "long.enough"))
	s.LearnEnv("GITHUB_TOKEN_APP=open-sesame", "PASS_DB=hocus-pocus", "TOKEN_SERVICE_NAME=token-issuer")
	s.LearnArgs("manager", "--password-db-user=abra.cadabra")
	const public = "postgres long.enough token-issuer"
	if got := s.Scrub("Summer.2024 correct-horse-battery open-sesame hocus-pocus abra.cadabra " + public); got != strings.Repeat(Mark+" ", 5)+public {
		t.Error(got)
	}
}

func TestFieldsAreHiddenByTheirPlace(t *testing.T) {
	type fields = map[string]any
	for _, test := range []struct {
		kind        string
		path        fieldpath.Path
		value, want any
	}{
		{"Secret", fieldpath.Path{{Field: "data"}}, fields{"a": "MQ=="}, fields{"a": Mark}},
		{"Secret", fieldpath.Path{{Field: "metadata"}}, fields{"annotations": fields{"copy": `{"data":1}`, "team": "a"}}, fields{"annotations": fields{"copy": Mark, "team": "a"}}},
		{"ConfigMap", fieldpath.Path{{Field: "data"}}, fields{"a": "1", "dbPassword": "1"}, fields{"a": "1", "dbPassword": Mark}},
		{"Pod", fieldpath.Path{{Field: "env"}, {Key: "name", Value: "API_KEY", InList: true}, {Field: "value"}}, "x", Mark},
		{"Pod", fieldpath.Path{{Field: "env"}}, []any{fields{"name": "DB_PASS", "value": "x"}}, []any{fields{"name": "DB_PASS", "value": Mark}}},
		{"Work", fieldpath.Path{{Field: "spec"}}, fields{"kind": "Secret", "stringData": fields{"a": "b"}}, fields{"kind": "Secret", "stringData": fields{"a": Mark}}},
	} {
		if got := Field(schema.GroupKind{Kind: test.kind}, test.path, test.value); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s of a %s is %v", test.path, test.kind, got)
		}
	}
}

func TestAResultIsScrubbedThroughout(t *testing.T) {
	const password = "0123abcd4567"
	shared := []string{"env[name=" + password + "]"}
	write := reports.Write{Object: reports.Object{Name: "web-" + password}}
	result := &reports.Result{Warnings: []reports.Finding{{Fields: shared, Start: &write, Fingerprint: password}}, Timeline: []reports.Write{write}}
	secretsWith("password", password).ScrubResult(result)
	if encoded, _ := json.Marshal(result); strings.Count(string(encoded), password) != 1 || result.Warnings[0].Fingerprint != password || !strings.Contains(shared[0], password) {
		t.Errorf("got %s", encoded)
	}
}

func TestAChangingLargeValueCostsLittleAndPushesNoPasswordOut(t *testing.T) {
	s := secretsWith("password", "first-of-all")
	s.largeBytes = largeBudget - 1<<20
	var file strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&file, "setting%d = on\n", i)
	}
	s.Learn(secret("file", file.String()))
	for i := range 20 {
		s.Learn(secret("blob", randomBytes(byte(i), 1<<20)))
	}
	s.Learn(secret("file", "# moved\n"+file.String()+"password = last-of-all\n"))
	if got := s.Scrub("first-of-all, last-of-all"); got != Mark+", "+Mark || s.largeBytes > largeBudget+2<<20 {
		t.Errorf("got %q, having read %d bytes", got, s.largeBytes)
	}
}

func TestAHashSetKeepsItsFirstAndLatestEntries(t *testing.T) {
	var set hashSet
	for h := range uint64(3*hashesPerMap + 1) {
		set.add(h)
	}
	if !set.has(0) || set.has(hashesPerMap) || !set.has(2*hashesPerMap) || !set.has(3*hashesPerMap) {
		t.Error("it forgot the wrong entries")
	}
}

func FuzzScrub(f *testing.F) {
	f.Add(`{"a":"b\u0026c"} x://u:p@h`, "password='a\\", 3)
	f.Fuzz(func(t *testing.T, value, text string, cut int) {
		const password = "Zk29dk3Lq"
		s := secretsWith("config", value, "password", password)
		s.Excerpt(text, min(max(cut, 0), len(text)), len(text))
		if got := s.Scrub(text + password + text); strings.Contains(got, password) {
			t.Errorf("got %q", got)
		}
	})
}

func BenchmarkScrub(b *testing.B) {
	const line = `2026-01-02T03:04:05Z INFO Reconciling {"controller": "app", "namespace": "shop", "name": "web", "reconcileID": "4f1c9a7e-1b2d-4c3e-9f00-1a2b3c4d5e6f"}`
	for _, keys := range []int{0, 1, 5000} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			s := new(Secrets)
			for i := range keys {
				s.Learn(secret("tls.key", b64(fmt.Sprint(i)+randomBytes(byte(i), 2400)[i%7:])))
			}
			for b.Loop() {
				s.Scrub(line)
			}
		})
	}
}

func BenchmarkLearn(b *testing.B) {
	for name, value := range map[string]func(int) string{
		"a password":  func(i int) string { return b64(fmt.Sprint(i, "0123456789abcdef")) },
		"a key":       func(i int) string { return b64(fmt.Sprint(i) + randomBytes(byte(i), 2400)[i%7:]) },
		"a new 1 MB":  func(i int) string { return b64(fmt.Sprint(i) + randomBytes(byte(i), 750_000)) },
		"an old 1 MB": func(i int) string { return fmt.Sprint(i) + strings.Repeat("setting = some value\n", 50_000) },
	} {
		b.Run(name, func(b *testing.B) {
			s := new(Secrets)
			for i := 0; b.Loop(); i++ {
				s.Learn(secret("value", value(i)))
			}
		})
	}
}
