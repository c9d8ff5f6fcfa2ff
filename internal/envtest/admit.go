package envtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/policies"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// nonStockPlugins returns the plugins of a chain that kube-apiserver does not run itself.
func nonStockPlugins(chain []admission.Plugin) []admission.Plugin {
	builtIn := append(admission.Stock(), policies.New())
	return slices.DeleteFunc(slices.Clone(chain), func(plugin admission.Plugin) bool {
		return slices.ContainsFunc(builtIn, func(own admission.Plugin) bool { return own.Name() == plugin.Name() })
	})
}

// admissionLog records how the platform's admission plugins, which run inside kubesettle, changed or refused one write.
type admissionLog struct {
	sender apiserver.Sender

	mu sync.Mutex
	// original is the object as it was before the first admission plugin changed it.
	original  client.Object
	stages    []trace.Stage
	refusal   *metav1.Status
	refusedBy string
}

func (log *admissionLog) changes() (client.Object, []trace.Stage) {
	log.mu.Lock()
	defer log.mu.Unlock()
	return log.original, log.stages
}

func (log *admissionLog) lastRefusal() (*metav1.Status, string) {
	log.mu.Lock()
	defer log.mu.Unlock()
	return log.refusal, log.refusedBy
}

// runPlugin runs one plugin. If that fails or panics, it records the error as the write's refusal and returns it.
func (log *admissionLog) runPlugin(plugin admission.Plugin, request *admission.Request, run func() error) *metav1.Status {
	err := func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = apierrors.NewInternalError(fmt.Errorf("%s panicked: %v", plugin.Name(), cause))
			}
		}()
		if scoped, ok := plugin.(admission.Scoped); ok && !scoped.Handles(request) {
			return nil
		}
		return run()
	}()
	if err == nil {
		return nil
	}
	if known := apierrors.APIStatus(nil); !errors.As(err, &known) {
		name := request.Name
		if name == "" && request.Object != nil {
			name = request.Object.GetGenerateName()
		}
		err = apierrors.NewForbidden(request.Resource.GroupResource(), name, err)
	}
	log.mu.Lock()
	defer log.mu.Unlock()
	log.refusal, log.refusedBy = statusOf(err), plugin.Name()
	return log.refusal
}

// completeRequest adds what admission plugins need besides the object: the user, an authorizer, a cluster reader and version
// conversion.
func (p *ControlPlane) completeRequest(request *admission.Request, sender apiserver.Sender) *admission.Request {
	request.User, request.Authorizer = sender.User, sender
	request.Cluster, request.RandomSuffix = p.Reader(), func() string { return rand.String(5) }
	request.Convert = func(ctx context.Context, object *unstructured.Unstructured, version string) (*unstructured.Unstructured, error) {
		converted, err := p.shadow.InVersion(ctx, object.DeepCopy(), schema.GroupVersion{Group: object.GroupVersionKind().Group, Version: version})
		custom, _ := converted.(*unstructured.Unstructured)
		return custom, err
	}
	return request
}

// mutate runs the mutating admission plugins, and records their changes in log. It overwrites any changes recorded earlier, since the
// API server runs admission again when it retries a write.
func (p *ControlPlane) mutate(ctx context.Context, request *admission.Request, log *admissionLog) *metav1.Status {
	changes := changeLog{request: request}
	changes.recordStage("")
	seen := changes.last
	request.Credit = changes.recordStage
	defer func() {
		request.Credit = nil
		log.mu.Lock()
		defer log.mu.Unlock()
		log.original, log.stages = seen, changes.stages
	}()
	for _, plugin := range p.webhookServer.plugins {
		mutator, ok := plugin.(admission.Mutator)
		if !ok {
			continue
		}
		refusal := log.runPlugin(plugin, request, func() error {
			if err := mutator.Mutate(ctx, request); err != nil {
				return err
			}
			changes.recordStage(plugin.Name())
			return changes.err
		})
		if refusal != nil {
			return refusal
		}
	}
	return nil
}

func (p *ControlPlane) validate(ctx context.Context, request *admission.Request, log *admissionLog) *metav1.Status {
	for _, plugin := range p.webhookServer.plugins {
		if validator, ok := plugin.(admission.Validator); ok {
			if refusal := log.runPlugin(plugin, request, func() error { return validator.Validate(ctx, request) }); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

// changeLog records how each admission plugin changes a request's object.
type changeLog struct {
	request  *admission.Request
	last     client.Object
	lastJSON []byte // last, as JSON
	stages   []trace.Stage
	err      error
}

// recordStage records how the object has changed since the last call, and attributes the change to the named admission plugin. It copies
// the object through JSON, since a plugin may have inserted Go values that DeepCopy cannot handle.
func (c *changeLog) recordStage(name string) {
	if c.request.Object == nil {
		return
	}
	text, err := json.Marshal(c.request.Object)
	if err == nil && bytes.Equal(text, c.lastJSON) {
		return
	}
	var now client.Object
	if err == nil {
		now, err = decodeObject(c.request.Kind, text)
	}
	if err != nil {
		c.err = apierrors.NewInternalError(fmt.Errorf("%s left an object that cannot be encoded: %w", name, err))
		return
	}
	if c.last != nil {
		c.stages = append(c.stages, trace.Stage{Name: name, Before: c.last, After: now})
	}
	if custom, ok := c.request.Object.(*unstructured.Unstructured); ok {
		custom.Object = now.(*unstructured.Unstructured).DeepCopy().Object
	}
	c.last, c.lastJSON = now, text
}
