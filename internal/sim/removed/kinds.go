package removed

import (
	"crypto/x509"
	"encoding/pem"
	"reflect"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	certificatesv1beta1 "k8s.io/api/certificates/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var accessReviews = differences{renames: []renamedField{{"spec.group", "spec.groups"}}}

var events = differences{renames: []renamedField{
	{"regarding", "involvedObject"}, {"note", "message"}, {"reportingController", "reportingComponent"},
	{"deprecatedSource", "source"}, {"deprecatedCount", "count"},
	{"deprecatedFirstTimestamp", "firstTimestamp"}, {"deprecatedLastTimestamp", "lastTimestamp"},
}}

// priorityLevels converts a beta PriorityLevelConfiguration. sharesField is that version's name for
// nominalConcurrencyShares. In the beta versions, 0 in that field meant "use the default".
func priorityLevels(sharesField string) differences {
	path := "spec.limited." + sharesField
	return differences{
		renames: []renamedField{{path, "spec.limited.nominalConcurrencyShares"}},
		toCurrent: func(level jsonObject) error {
			if getField(level, path) == int64(0) {
				takeField(level, path)
			}
			return nil
		},
	}
}

// disruptionBudgets converts a PodDisruptionBudget between policy/v1beta1, where an empty selector matches no Pods, and policy/v1, where it
// matches all. To select the same Pods, an empty selector becomes Exists (none) or DoesNotExist (all) on a label that no Pod has.
var disruptionBudgets = differences{
	toCurrent:   swapEmptySelector("Exists", "DoesNotExist"),
	fromCurrent: swapEmptySelector("DoesNotExist", "Exists"),
}

func swapEmptySelector(forEmpty, becomesEmpty string) func(jsonObject) error {
	selector := func(operator string) jsonObject {
		return jsonObject{"matchExpressions": []any{jsonObject{"key": "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match", "operator": operator}}}
	}
	return func(budget jsonObject) error {
		switch given, ok := getField(budget, "spec.selector").(jsonObject); {
		case ok && len(given) == 0:
			setField(budget, "spec.selector", selector(forEmpty))
		case reflect.DeepEqual(given, selector(becomesEmpty)):
			setField(budget, "spec.selector", jsonObject{})
		}
		return nil
	}
}

var webhooks = differences{
	defaults: func(object client.Object) {
		switch configuration := object.(type) {
		case *registrationv1.MutatingWebhookConfiguration:
			for i := range configuration.Webhooks {
				h := &configuration.Webhooks[i]
				defaultWebhook(&h.FailurePolicy, &h.MatchPolicy, &h.SideEffects, &h.TimeoutSeconds, &h.AdmissionReviewVersions)
			}
		case *registrationv1.ValidatingWebhookConfiguration:
			for i := range configuration.Webhooks {
				h := &configuration.Webhooks[i]
				defaultWebhook(&h.FailurePolicy, &h.MatchPolicy, &h.SideEffects, &h.TimeoutSeconds, &h.AdmissionReviewVersions)
			}
		}
	},
	filterErrors: ignoringErrors(func(err *field.Error) bool {
		sideEffects, _ := err.BadValue.(registrationv1.SideEffectClass)
		return sideEffects == registrationv1.SideEffectClassUnknown || sideEffects == registrationv1.SideEffectClassSome ||
			err.Type == field.ErrorTypeDuplicate && strings.Count(err.Field, ".") == 1 // v1beta1 allowed two webhooks with the same name.
	}),
}

func defaultWebhook(failure **registrationv1.FailurePolicyType, match **registrationv1.MatchPolicyType,
	sideEffects **registrationv1.SideEffectClass, timeoutSeconds **int32, reviewVersions *[]string,
) {
	setIfNil(failure, registrationv1.Ignore)
	setIfNil(match, registrationv1.Exact)
	setIfNil(sideEffects, registrationv1.SideEffectClassUnknown)
	setIfNil(timeoutSeconds, 30)
	if len(*reviewVersions) == 0 {
		*reviewVersions = []string{"v1beta1"}
	}
}

var signingRequests = differences{
	defaults: forType(func(request *certificatesv1.CertificateSigningRequest) {
		spec := &request.Spec
		if len(spec.Usages) == 0 {
			spec.Usages = []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment}
		}
		if spec.SignerName == "" {
			spec.SignerName = guessSigner(spec)
		}
		for i, condition := range request.Status.Conditions {
			if condition.Status == "" {
				request.Status.Conditions[i].Status = corev1.ConditionTrue
			}
		}
	}),
	filterErrors: ignoringErrors(func(err *field.Error) bool {
		return err.BadValue == certificatesv1beta1.LegacyUnknownSignerName || strings.HasPrefix(err.Field, "spec.usages[") ||
			strings.HasPrefix(err.Field, "status.conditions[") || err.Field == "status.certificate" && err.Type == field.ErrorTypeInvalid
	}),
}

// guessSigner returns the default signerName of a v1beta1 CertificateSigningRequest.
// It recognises a kubelet's request by the certificate's subject.
func guessSigner(spec *certificatesv1.CertificateSigningRequestSpec) string {
	block, _ := pem.Decode(spec.Request)
	if block == nil {
		return certificatesv1beta1.LegacyUnknownSignerName
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil && strings.HasPrefix(request.Subject.CommonName, "system:node:") && slices.Equal(request.Subject.Organization, []string{"system:nodes"}) {
		switch serves := len(request.DNSNames)+len(request.IPAddresses) > 0; {
		case serves && slices.Contains(spec.Usages, certificatesv1.UsageServerAuth):
			return certificatesv1.KubeletServingSignerName
		case !serves && slices.Contains(spec.Usages, certificatesv1.UsageClientAuth):
			return certificatesv1.KubeAPIServerClientKubeletSignerName
		}
	}
	return certificatesv1beta1.LegacyUnknownSignerName
}
