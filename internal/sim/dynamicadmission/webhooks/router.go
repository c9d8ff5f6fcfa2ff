package webhooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Router returns the operator's HTTP handler for a webhook's URL path, or false if there is none. Webhooks
// are called only through a Router: the address in a webhook configuration is never dialled.
type Router func(service registrationv1.WebhookClientConfig, path string) (http.Handler, bool)

// reviewUID is the UID of every AdmissionReview and ConversionReview, so that runs are repeatable. A
// constant is safe, because in-process calls cannot receive each other's responses.
const reviewUID types.UID = "5e771e00-0000-4000-8000-000000000000"

type routedHandler struct {
	handler http.Handler
	path    string
}

func (route Router) find(config registrationv1.WebhookClientConfig) (routedHandler, error) {
	target := routedHandler{path: pathOf(config)}
	found := false
	if route != nil {
		target.handler, found = route(config, target.path)
	}
	if !found {
		return target, fmt.Errorf("no running candidate serves %s", target.path)
	}
	return target, nil
}

func pathOf(config registrationv1.WebhookClientConfig) string {
	given := ""
	if config.Service != nil && config.Service.Path != nil {
		given = *config.Service.Path
	} else if config.URL != nil {
		if address, err := url.Parse(*config.URL); err == nil {
			given = address.Path
		}
	}
	// Clean the path as kube-apiserver does, since envtest writes paths that start with two slashes.
	return path.Join("/", given)
}

// post sends a review to the webhook's handler, and decodes the response into answer. The handler runs on the caller's goroutine.
func (e routedHandler) post(ctx context.Context, timeout time.Duration, review, answer runtime.Object) error {
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	address := url.URL{Path: e.path, RawQuery: "timeout=" + timeout.String()}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	response := httptest.NewRecorder()
	if err := e.serve(response, request); err != nil {
		return err
	}
	if response.Code < http.StatusOK || response.Code > http.StatusPartialContent {
		text := strings.TrimSpace(response.Body.String())
		return errors.New(apierrors.NewGenericServerResponse(response.Code, http.MethodPost, schema.GroupResource{}, "", text, 0, true).Error())
	}
	return utiljson.Unmarshal(response.Body.Bytes(), answer)
}

func (e routedHandler) serve(response http.ResponseWriter, request *http.Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler for %s panicked: %v", e.path, cause)
		}
	}()
	e.handler.ServeHTTP(response, request)
	// Compare with the deadline directly. If the handler returned at the very
	// instant of the deadline, the context may not be cancelled yet.
	if deadline, _ := request.Context().Deadline(); !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return request.Context().Err()
}
