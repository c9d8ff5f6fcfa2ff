package fuzz_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/reports"
)

// resendSecret updates a Secret in every reconcile, if the Site has TLS. It leaves out the Secret's type, which the API server defaults
// again, so the update changes nothing. kubesettle reports that as a warning, and not as a failure.
func resendSecret(p *siteReconcile) error {
	if !p.Spec.TLS {
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: p.name}}
	return errors.Join(client.IgnoreAlreadyExists(p.Create(p.ctx, secret.DeepCopy())), p.Update(p.ctx, secret))
}

func TestACasesWarningIsReportedOnce(t *testing.T) {
	result := search(t, siteScenario(resendSecret), reports.Converged, specsOnly, fuzz.Cases(30))
	if len(result.Warnings) != 1 || result.Warnings[0].Trigger != specTrigger("tls: true") || result.Search.Cases != 30 {
		t.Fatalf("want one warning with its trigger, and all 30 cases:\n%s", result)
	}
	mustSay(t, result.String(), "WARNING", "warnings_test.go:", "tls: true")

	// The warning is still reported if the search goes on to find a failure.
	result = search(t, siteScenario(func(p *siteReconcile) error {
		return errors.Join(resendSecret(p), p.writeTimeIf(len(p.name) > 70, "at"))
	}), reports.Diverged, specsOnly, fuzz.KeepGoing(), fuzz.Cases(45))
	if len(result.Warnings) != 1 {
		t.Errorf("want the warning beside the failure:\n%s", result)
	}
}
