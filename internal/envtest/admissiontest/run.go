package admissiontest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// caseClient sends a test case's requests to a real or simulated API server, and collects the warnings.
type caseClient struct {
	client.Client
	t         *testing.T
	namespace string
	warnings  []string
}

func connect(t *testing.T, config *rest.Config, namespace string) *caseClient {
	s := &caseClient{t: t, namespace: namespace}
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandlerWithContext = -1, s
	var err error
	if s.Client, err = client.New(config, client.Options{}); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *caseClient) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	s.warnings = append(s.warnings, text)
}

// withNamespace returns a copy of an object. If the kind is namespaced and the object has no namespace, the copy gets the test case's.
func (s *caseClient) withNamespace(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	if namespaced, _ := s.IsObjectNamespaced(object); namespaced {
		object.SetNamespace(cmp.Or(object.GetNamespace(), s.namespace))
	}
	return object
}

func (s *caseClient) createNamespace() {
	for _, identity := range [][2]string{{"Namespace", s.namespace}, {"ServiceAccount", "default"}} {
		s.applyGiven(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": identity[0], "metadata": map[string]any{"name": identity[1]}}})
	}
}

func (s *caseClient) applyGiven(objects ...*unstructured.Unstructured) {
	s.t.Helper()
	for _, object := range objects {
		if err := s.apply(s.t.Context(), s.withNamespace(object)); err != nil {
			s.t.Fatalf("given %s %s: %v", object.GetKind(), object.GetName(), err)
		}
	}
}

func (s *caseClient) apply(ctx context.Context, object *unstructured.Unstructured) error {
	deleted := object.GetDeletionTimestamp() != nil
	object.SetDeletionTimestamp(nil)
	err := s.Create(ctx, object.DeepCopy())
	if apierrors.IsAlreadyExists(err) {
		err = s.Patch(ctx, object.DeepCopy(), client.Merge)
	}
	if err == nil && object.Object["status"] != nil {
		err = s.Status().Patch(ctx, object.DeepCopy(), client.Merge)
	}
	if err == nil && deleted {
		err = s.Delete(ctx, object)
	}
	return err
}

func (s *caseClient) send(ctx context.Context, c testCase) (*unstructured.Unstructured, error) {
	object, writer := s.withNamespace(cmp.Or(c.Create, c.Patch, c.Delete)), s.Client
	if c.DryRun {
		writer = client.NewDryRunClient(writer)
	}
	switch {
	case c.Create != nil:
		return object, writer.Create(ctx, object)
	case c.Delete != nil:
		return object, writer.Delete(ctx, object)
	case c.Subresource != "":
		return object, writer.SubResource(c.Subresource).Patch(ctx, object, client.Merge)
	}
	return object, writer.Patch(ctx, object, client.Merge)
}

func (s *caseClient) check(c testCase) {
	for _, fault := range s.sendAndCompare(c) {
		s.t.Error(fault)
	}
}

// sendAndCompare sends the test case's request, and lists how the response differs from the error, object and warnings that the case
// expects.
func (s *caseClient) sendAndCompare(c testCase) []string {
	s.warnings = nil
	result, err := s.send(s.t.Context(), c)
	if got := describeError(err); got != c.Error {
		return []string{fmt.Sprintf("error:\n got %s\nwant %s", got, c.Error)}
	}
	faults := mismatches("", c.Want, result.Object)
	if !slices.Equal(s.warnings, c.Warnings) {
		faults = append(faults, fmt.Sprintf("warnings:\n got %q\nwant %q", s.warnings, c.Warnings))
	}
	return faults
}

func describeError(err error) string {
	var refusal *apierrors.StatusError
	switch {
	case err == nil:
		return ""
	case errors.As(err, &refusal):
		return fmt.Sprintf("%d %s: %s", refusal.ErrStatus.Code, refusal.ErrStatus.Reason, refusal.ErrStatus.Message)
	}
	return err.Error()
}
