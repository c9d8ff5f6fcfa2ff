package harness_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

func TestAnApplicationIsAnsweredByAddress(t *testing.T) {
	var onlyHTTP2 http.Protocols
	onlyHTTP2.SetUnencryptedHTTP2(true)
	for name, test := range map[string]struct {
		address, host string
		client        *http.Client
	}{
		"a name, through its own transport": {"*.shop.svc:18008", "db-0.db.shop.svc:18008", &http.Client{Transport: &http.Transport{}}},
		"HTTP/2, as gRPC speaks":            {"db.shop:18008", "db.shop:18008", &http.Client{Transport: &http.Transport{Protocols: &onlyHTTP2}}},
		"a Pod's address":                   {"127.*:18009", "127.9.9.9:18009", http.DefaultClient},
	} {
		t.Run(name, func(t *testing.T) {
			echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) })
			s := scenario(operator("op", func(r widgetReconcile) error {
				response, err := test.client.Get("http://" + test.host) //nolint:noctx // Operators do this.
				if err != nil {
					return err
				}
				defer response.Body.Close()
				if body, _ := io.ReadAll(response.Body); string(body) != test.host {
					return fmt.Errorf("the answer is %q", body)
				}
				return r.createOrUpdate(&corev1.ConfigMap{ObjectMeta: r.childMeta("answered")}, func() {})
			}, harness.For(widget("")), harness.Answer(test.address, echo)))
			s.Limits.ForcedPasses = 4
			expect(t, s, reports.Converged, "ConfigMap")
		})
	}
}

func TestABadAddressIsRefused(t *testing.T) {
	_, err := harness.Run(t.Context(), scenario(operator("op", setsFixedConfig, harness.For(widget("")), harness.Answer("http://db", http.NotFoundHandler()))))
	if err == nil {
		t.Fatal("it ran")
	}
	mustSay(t, err.Error(), `"http://db" is not an address`)
}
