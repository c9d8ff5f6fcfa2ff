package validation

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
)

var keyUsages = []certificatesv1.KeyUsage{
	"any", "cert sign", "client auth", "code signing", "content commitment", "crl sign", "data encipherment", "decipher only",
	"digital signature", "email protection", "encipher only", "ipsec end system", "ipsec tunnel", "ipsec user", "key agreement",
	"key encipherment", "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime", "server auth", "signing", "timestamping",
}

func checkSigningRequest(root fieldValidator, request *certificatesv1.CertificateSigningRequest) {
	p, spec := root.child("spec"), &request.Spec
	if err := parseSigningRequest(spec.Request); err != nil {
		p.child("request").invalid(spec.Request, err.Error())
	}
	if len(spec.Usages) == 0 {
		p.child("usages").required("")
	}
	var usages seenValues[certificatesv1.KeyUsage]
	for i, usage := range spec.Usages {
		oneOf(p.child("usages").index(i), usage, keyUsages...)
		usages.checkUnique(p.child("usages").index(i), usage)
	}
	p.child("signerName").signerName(spec.SignerName)
	if spec.SignerName == "kubernetes.io/legacy-unknown" {
		p.child("signerName").invalid(spec.SignerName, "the legacy signerName is not allowed via this API version")
	}
	if spec.ExpirationSeconds != nil && *spec.ExpirationSeconds < 600 {
		p.child("expirationSeconds").invalid(*spec.ExpirationSeconds, "may not specify a duration less than 600 seconds (10 minutes)")
	}
}

func parseSigningRequest(text []byte) error {
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return errors.New("PEM block type must be CERTIFICATE REQUEST")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	return request.CheckSignature()
}

func (p fieldValidator) signerName(name string) {
	if !p.requireValue(name) {
		return
	}
	domain, path, _ := strings.Cut(name, "/")
	if strings.Count(name, "/") != 1 {
		p.invalid(name, "must be a fully qualified domain and path of the form 'example.com/signer-name'")
		return
	}
	p.maxLength(domain, 253)
	p.maxLength(name, 571)
	if !strings.Contains(domain, ".") {
		p.invalid(domain, "should be a domain with at least two segments separated by dots")
	}
	for label := range strings.SplitSeq(domain, ".") {
		p.checkFormat(label, dnsLabel)
	}
	for label := range strings.SplitSeq(path, ".") {
		p.checkFormat(label, dnsSubdomain)
	}
}

func checkSigningStatus(root fieldValidator, request, old *certificatesv1.CertificateSigningRequest) {
	checkSigningConditions(root, request, old)
	for _, decision := range []certificatesv1.RequestConditionType{certificatesv1.CertificateApproved, certificatesv1.CertificateDenied} {
		if countConditions(request, decision) > countConditions(old, decision) {
			root.child("status", "conditions").forbidden(fmt.Sprintf("updates may not add a condition of type %q", decision))
		}
	}
	p, issued := root.child("status", "certificate"), request.Status.Certificate
	if bytes.Equal(issued, old.Status.Certificate) {
		return
	}
	if len(old.Status.Certificate) > 0 {
		p.forbidden("updates may not modify existing certificate content")
	}
	if err := parseCertificates(issued); err != nil && len(issued) > 0 {
		p.invalid("<certificate data>", err.Error())
	}
}

func parseCertificates(text []byte) error {
	block, rest := pem.Decode(text)
	if block == nil {
		return errors.New("must contain at least one CERTIFICATE PEM block")
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			return errors.New("only CERTIFICATE PEM blocks with no headers are allowed")
		}
		if _, err := x509.ParseCertificates(block.Bytes); err != nil {
			return err
		}
	}
	return nil
}

// checkSigningConditions validates a CertificateSigningRequest's conditions. For a write to the approval subresource, only these
// conditions and the metadata are validated.
func checkSigningConditions(root fieldValidator, request, old *certificatesv1.CertificateSigningRequest) {
	p := root.child("status", "conditions")
	outcomes := []certificatesv1.RequestConditionType{certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed}
	for _, outcome := range outcomes {
		if countConditions(request, outcome) < countConditions(old, outcome) {
			p.forbidden(fmt.Sprintf("updates may not remove a condition of type %q", outcome))
		}
	}
	var types seenValues[certificatesv1.RequestConditionType]
	for i, condition := range request.Status.Conditions {
		at := p.index(i)
		at.child("type").requireValue(string(condition.Type))
		types.checkUnique(at.child("type"), condition.Type)
		if slices.Contains(outcomes, condition.Type) {
			requiredOneOf(at.child("status"), condition.Status, "True")
		} else {
			requiredOneOf(at.child("status"), condition.Status, "False", "True", "Unknown")
		}
		if slices.Contains(outcomes[:2], condition.Type) && slices.Contains(types, outcomes[0]) && slices.Contains(types, outcomes[1]) {
			at.child("type").invalid(condition.Type, "Approved and Denied conditions are mutually exclusive")
		}
	}
}

func countConditions(request *certificatesv1.CertificateSigningRequest, conditionType certificatesv1.RequestConditionType) (count int) {
	for _, condition := range request.Status.Conditions {
		count += countSet(condition.Type == conditionType)
	}
	return count
}
