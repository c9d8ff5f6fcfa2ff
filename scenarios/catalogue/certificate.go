package catalogue

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// newCA returns the data of a Secret that holds a new certificate authority.
func newCA(lifetime time.Duration) (map[string][]byte, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	ca := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "web"},
		NotBefore: time.Now(), NotAfter: time.Now().Add(lifetime),
		IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, ca, ca, public, private)
	return map[string][]byte{"ca.crt": certificate, "ca.key": private.Seed()}, err
}

// dueForRenewal reports whether the certificate is missing, or two thirds through its life.
func dueForRenewal(secret *corev1.Secret) bool {
	ca, err := x509.ParseCertificate(secret.Data["ca.crt"])
	return err != nil || time.Until(ca.NotAfter) < ca.NotAfter.Sub(ca.NotBefore)/3
}

func certificateValid() harness.Step {
	return fixture.Expect("the certificate is valid", "web", func(secret *corev1.Secret) bool {
		ca, err := x509.ParseCertificate(secret.Data["ca.crt"])
		return err == nil && time.Now().Before(ca.NotAfter)
	})
}
