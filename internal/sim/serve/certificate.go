package serve

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"time"

	"k8s.io/client-go/util/cert"
)

// newCertificate returns a new serving certificate, and the PEM of the CA that signed it. The CA is
// separate because some TLS libraries refuse a serving certificate that is its own CA.
func newCertificate() (serving tls.Certificate, authorityPEM []byte, err error) {
	// client-go's cert.GenerateSelfSignedCertKey is not used, because generating its RSA keys would slow every start.
	authorityKey, authorityErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err = errors.Join(authorityErr, err); err != nil {
		return serving, nil, err
	}
	authority, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "kubesettle-ca", NotBefore: time.Now().Add(-time.Hour)}, authorityKey)
	if err != nil {
		return serving, nil, err
	}
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubesettle"}, IPAddresses: []net.IP{net.ParseIP(loopback)}, DNSNames: []string{"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"},
		NotBefore: authority.NotBefore, NotAfter: time.Now().AddDate(1, 0, 0), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, authority, key.Public(), authorityKey)
	if err != nil {
		return serving, nil, err
	}
	authorityPEM, err = cert.EncodeCertificates(authority)
	return tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}, authorityPEM, err
}
