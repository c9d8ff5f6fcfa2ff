package kubegen

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
)

// certificateRequest returns a certificate request. It is the same every time, since Ed25519 signs without randomness.
func certificateRequest() []byte {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der, err := x509.CreateCertificateRequest(nil, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "generated"}}, key)
	if err != nil {
		panic(err) // cannot fail, as the key and the request are constant
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
}

func (g Gen) signingRequest(request *certificatesv1.CertificateSigningRequest) {
	request.Spec = certificatesv1.CertificateSigningRequestSpec{
		Request:           certificateRequest(),
		SignerName:        "example.com/" + g.word(),
		Usages:            firstAndSubset(g, certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth),
		ExpirationSeconds: oneOfOrNil[int32](g, 3600),
		Username:          zeroOr(g, g.word),
	}
}

func (g Gen) addSigningCondition(request *certificatesv1.CertificateSigningRequest, condition certificatesv1.RequestConditionType) {
	request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: condition, Status: corev1.ConditionTrue, Reason: zeroOr(g, g.word), LastUpdateTime: zeroOr(g, g.time),
	})
}

func (g Gen) signingRequestStatus(request *certificatesv1.CertificateSigningRequest) {
	g.addSigningCondition(request, certificatesv1.RequestConditionType(numbered("Seen", len(request.Status.Conditions))))
}

func (g Gen) decideSigningRequest(request *certificatesv1.CertificateSigningRequest) {
	g.addSigningCondition(request, oneOf(g, certificatesv1.CertificateApproved, certificatesv1.CertificateDenied))
}
