package validation

import (
	"crypto/x509"
	"encoding/pem"
	"errors"

	certificatesv1 "k8s.io/api/certificates/v1"
)

func checkSigningRequest(root place, request *certificatesv1.CertificateSigningRequest) {
	p, spec := root.child("spec"), &request.Spec
	if err := parseSigningRequest(spec.Request); err != nil {
		p.child("request").invalid(spec.Request, err.Error())
	}
	if len(spec.Usages) == 0 {
		p.child("usages").required("")
	}
	p.child("signerName").present(spec.SignerName)
	if spec.ExpirationSeconds != nil && *spec.ExpirationSeconds < 600 {
		p.child("expirationSeconds").invalid(*spec.ExpirationSeconds, "may not specify a duration less than 600 seconds (10 minutes)")
	}
}

func parseSigningRequest(text []byte) error {
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return errors.New("PEM block type must be CERTIFICATE REQUEST")
	}
	_, err := x509.ParseCertificateRequest(block.Bytes)
	return err
}
