package apiserver

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const (
	tokenIssuer         = "https://kubernetes.default.svc"
	defaultTokenSeconds = 3600
	minTokenSeconds     = 600
	maxTokenSeconds     = 1 << 32
)

// requester is who every request comes from.
func requester() authenticationv1.UserInfo {
	return authenticationv1.UserInfo{Username: "kubesettle", Groups: []string{"system:masters", "system:authenticated"}}
}

// serveUnstored answers the resources that can only be created. Everyone is
// an administrator, so every review says yes.
func (c *call) serveUnstored() (response, error) {
	if c.endpoint.Plural == "bindings" {
		return serveAction(c, c.bind)
	}
	object, err := c.decodeOther()
	if err != nil {
		return response{}, err
	}
	user := requester()
	allowed, everything := authorizationv1.SubjectAccessReviewStatus{Allowed: true}, []string{"*"}
	switch review := object.(type) {
	case *authorizationv1.SubjectAccessReview:
		review.Status = allowed
	case *authorizationv1.SelfSubjectAccessReview:
		review.Status = allowed
	case *authorizationv1.LocalSubjectAccessReview:
		review.Namespace, review.Status = c.namespace, allowed
	case *authorizationv1.SelfSubjectRulesReview:
		review.Status = authorizationv1.SubjectRulesReviewStatus{
			ResourceRules:    []authorizationv1.ResourceRule{{Verbs: everything, APIGroups: everything, Resources: everything}},
			NonResourceRules: []authorizationv1.NonResourceRule{{Verbs: everything, NonResourceURLs: everything}},
		}
	case *authenticationv1.SelfSubjectReview:
		review.CreationTimestamp, review.Status.UserInfo = now(), user
	case *authenticationv1.TokenReview:
		if review.Spec.Token == "" {
			return response{}, apierrors.NewBadRequest("token is required for TokenReview in authentication")
		}
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: user, Audiences: review.Spec.Audiences}
	}
	return c.format.send(http.StatusCreated, object)
}

// serveToken issues a token that parses as a JWT and opens nothing.
func (c *call) serveToken() (response, error) {
	object, err := c.decodeOther()
	if err != nil {
		return response{}, err
	}
	account, err := c.stored()
	if err != nil {
		return response{}, err
	}
	token := object.(*authenticationv1.TokenRequest)
	seconds := ptr.Deref(token.Spec.ExpirationSeconds, defaultTokenSeconds)
	if seconds < minTokenSeconds || seconds > maxTokenSeconds {
		return response{}, apierrors.NewInvalid(token.GroupVersionKind().GroupKind(), c.name, field.ErrorList{
			field.Invalid(field.NewPath("spec", "expirationSeconds"), seconds, "may not specify a duration less than 10 minutes or larger than 2^32 seconds"),
		})
	}
	token.Name, token.Namespace, token.CreationTimestamp, token.Spec.ExpirationSeconds = c.name, c.namespace, now(), &seconds
	if len(token.Spec.Audiences) == 0 {
		token.Spec.Audiences = []string{tokenIssuer}
	}
	token.Status.ExpirationTimestamp = metav1.NewTime(token.CreationTimestamp.Add(time.Duration(seconds) * time.Second))
	if token.Status.Token, err = unsignedToken(token, account.Object.(*corev1.ServiceAccount), string(c.server.random.uid())); err != nil {
		return response{}, err
	}
	return c.format.send(http.StatusCreated, token)
}

func unsignedToken(token *authenticationv1.TokenRequest, account *corev1.ServiceAccount, id string) (string, error) {
	claims, err := json.Marshal(map[string]any{
		"iss": tokenIssuer, "aud": token.Spec.Audiences, "jti": id,
		"sub": "system:serviceaccount:" + account.Namespace + ":" + account.Name,
		"iat": token.CreationTimestamp.Unix(), "nbf": token.CreationTimestamp.Unix(), "exp": token.Status.ExpirationTimestamp.Unix(),
		"kubernetes.io": map[string]any{"namespace": account.Namespace, "serviceaccount": map[string]any{"name": account.Name, "uid": account.UID}},
	})
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode(claims) + "." + encode([]byte("unsigned")), err
}
