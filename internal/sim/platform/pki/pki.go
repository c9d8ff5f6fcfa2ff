// Package pki makes the certificates that platforms inject. They parse and
// verify, and are the same on every run: their keys derive from their names, so
// they protect nothing.
package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"slices"
	"time"
)

// Expiry is when every certificate expires. All are valid from 1999, which is earlier than a scenario's clock is likely to start.
func Expiry() time.Time { return time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC) }

// Authority is a certificate authority. The string is its common name, from which its key is derived.
type Authority string

// Bundle returns the authority's own certificate, in PEM.
func (a Authority) Bundle() ([]byte, error) { return a.sign(a.template()) }

// Issue returns a serving certificate for the host, and its key, in PEM.
func (a Authority) Issue(host string, aliases ...string) (certificate, key []byte, err error) {
	leaf := template(host)
	leaf.DNSNames = append([]string{host}, aliases...)
	leaf.KeyUsage = x509.KeyUsageDigitalSignature
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if certificate, err = a.sign(leaf); err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(keyFor(host))
	if err != nil {
		return nil, nil, err
	}
	return certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

// Issued reports whether a PEM certificate names this authority as its issuer, and has exactly these hosts as its DNS names.
func (a Authority) Issued(certificate []byte, hosts ...string) bool {
	block, _ := pem.Decode(certificate)
	if block == nil {
		return false
	}
	parsed, err := x509.ParseCertificate(block.Bytes)
	return err == nil && parsed.Issuer.CommonName == string(a) && slices.Equal(parsed.DNSNames, hosts)
}

func (a Authority) template() *x509.Certificate {
	root := template(string(a))
	root.IsCA, root.BasicConstraintsValid, root.KeyUsage = true, true, x509.KeyUsageCertSign
	return root
}

// sign is deterministic because Ed25519 signatures use no randomness.
func (a Authority) sign(subject *x509.Certificate) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, subject, a.template(), keyFor(subject.Subject.CommonName).Public(), keyFor(string(a)))
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), nil
}

func template(name string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: name},
		NotBefore:    time.Date(1999, time.January, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:     Expiry(),
	}
}

func keyFor(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}
