package apiserver

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

const (
	tokenIssuer         = "https://kubernetes.default.svc"
	defaultTokenSeconds = 3600
)

// serveToken issues a token that parses as a JWT, but is not signed.
func (c *httpCall) serveToken() (response, error) {
	object, err := c.decodeReview()
	if err != nil {
		return response{}, err
	}
	account, err := c.storedEntry()
	if err != nil {
		return response{}, err
	}
	token := object.(*authenticationv1.TokenRequest)
	if err := c.checkTokenRequest(token); err != nil {
		return response{}, err
	}
	token.Name, token.UID, token.CreationTimestamp = c.name, account.Object.GetUID(), now()
	if len(token.Spec.Audiences) == 0 {
		token.Spec.Audiences = []string{tokenIssuer}
	}
	token.Status.ExpirationTimestamp = metav1.NewTime(token.CreationTimestamp.Add(time.Duration(*token.Spec.ExpirationSeconds) * time.Second))
	if token.Status.Token, err = unsignedToken(token, account.Object.(*corev1.ServiceAccount), string(c.server.random.uid())); err != nil {
		return response{}, err
	}
	return c.format.send(http.StatusCreated, token)
}

func (c *httpCall) checkTokenRequest(token *authenticationv1.TokenRequest) error {
	if token.Name != "" && token.Name != c.name {
		return apierrors.NewInvalid(token.GroupVersionKind().GroupKind(), c.name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "name"), token.Name, "must match the service account name if specified"),
		})
	}
	bound := token.Spec.BoundObjectRef
	if bound == nil {
		return nil
	}
	kind := schema.FromAPIVersionAndKind(bound.APIVersion, bound.Kind)
	if kind.Group != "" || !slices.Contains([]string{"Pod", "Secret", "Node"}, kind.Kind) {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token to object of type %s", kind))
	}
	holder := c.server.storageEndpoint(kind.GroupKind())
	namespace := c.namespace
	if !holder.Namespaced {
		namespace = ""
	}
	if c.server.store.Get(kind.GroupKind(), namespace, bound.Name) == nil {
		return apierrors.NewNotFound(holder.groupResource(), bound.Name)
	}
	return nil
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

// authenticate answers a TokenReview. It accepts a token from this server or the simulated
// token controller, until the token expires or its ServiceAccount is deleted.
func (s *Server) authenticate(review authenticationv1.TokenReviewSpec) authenticationv1.TokenReviewStatus {
	refusal := authenticationv1.TokenReviewStatus{Error: "invalid bearer token"}
	var claims struct {
		Subject   string   `json:"sub"`
		Audiences []string `json:"aud"`
		Expires   int64    `json:"exp"`
	}
	parts := strings.Split(review.Token, ".")
	if len(parts) != 3 {
		return refusal
	}
	if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err != nil || json.Unmarshal(payload, &claims) != nil {
		return refusal
	}
	namespace, name, _ := serviceaccount.SplitUsername(claims.Subject) // A malformed subject gives empty names, which match no account.
	user := s.authorizer().AccountUser(namespace, name)
	orIssuer := func(audiences []string) []string {
		if len(audiences) == 0 {
			return []string{tokenIssuer}
		}
		return slices.Clone(audiences)
	}
	audiences := slices.DeleteFunc(orIssuer(review.Audiences), func(audience string) bool { return !slices.Contains(orIssuer(claims.Audiences), audience) })
	if user.UID == "" || len(audiences) == 0 || claims.Expires != 0 && claims.Expires < now().Unix() {
		return refusal
	}
	return authenticationv1.TokenReviewStatus{Authenticated: true, User: user, Audiences: audiences}
}
