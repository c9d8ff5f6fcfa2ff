package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Standalone is a simulated cluster on the real clock, for clients such as kubectl or an envtest suite. It starts no
// candidates, and looks for no loops.
type Standalone struct {
	Server *apiserver.Server

	stop    context.CancelFunc
	running sync.WaitGroup
}

// StandaloneOptions configure a Standalone.
type StandaloneOptions struct {
	Platform []behavior.Parts
	// Without lists, by name, the built-in controllers to turn off.
	Without []string
	// Objects are created in order, along with the platform's own objects.
	Objects []Object
	// Note is called, from any goroutine, for each feature that a client needs and that is not simulated.
	Note func(string)
	// Webhooks finds the handler for each admission or conversion webhook. If it is nil, webhooks are skipped.
	Webhooks webhooks.Router
	// Record, if set, is given every write after StartStandalone has returned. It must not block.
	Record func(*trace.Write)
	// Bare makes the cluster what envtest starts: it has no controllers, no
	// ServiceAccount admission, no Nodes and no StorageClass.
	Bare bool
}

// StartStandalone starts the cluster, and returns once its starting objects are stored. The caller must Close the cluster.
func StartStandalone(ctx context.Context, o StandaloneOptions) (*Standalone, error) {
	o.Platform = behavior.ForRun(o.Platform)
	var runner *controller.Runner
	var started atomic.Bool
	options := ServerOptions(o.Platform, o.Webhooks, func(webhook, _ string) {
		o.Note(fmt.Sprintf("webhook %s is skipped: this server calls no webhooks", webhook))
	})
	options.Unsupported = func(_ trace.Origin, what string, _ bool) { o.Note("not simulated: " + what) }
	options.Record = func(w *trace.Write) {
		if o.Record != nil && started.Load() {
			o.Record(w)
		}
		if w.Stored() && runner != nil {
			runner.Observe(controller.Event{Old: w.Before, New: w.After, Revision: w.Revision})
		}
	}
	if o.Bare {
		options.Admission = slices.DeleteFunc(options.Admission, func(plugin admission.Plugin) bool {
			return plugin.Name() == admission.ServiceAccount().Name()
		})
	}
	server, err := apiserver.New(options)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Standalone{Server: server, stop: stop}
	if o.Bare {
		err = s.deleteNodesAndStorageClass()
	} else {
		var switchedOff behavior.Parts
		for _, name := range o.Without {
			switchedOff.Controllers = append(switchedOff.Controllers, absentController(name))
		}
		runner = NewRunner(server, slices.Insert(slices.Clone(o.Platform), 0, switchedOff), 0)
		for runner.Step() {
		}
		s.running.Go(func() { runner.Run(running) })
	}
	if err = errors.Join(err, s.populate(ctx, o)); err != nil {
		s.Close()
		return nil, err
	}
	started.Store(true)
	return s, nil
}

// deleteNodesAndStorageClass deletes the Nodes and the StorageClass that the simulator starts with and a real API server does not.
func (s *Standalone) deleteNodesAndStorageClass() error {
	c := s.Server.Client(scenarioOrigin)
	for _, kind := range []schema.GroupKind{{Kind: "Node"}, {Group: "storage.k8s.io", Kind: "StorageClass"}} {
		for _, object := range c.List(kind, "") {
			if err := c.Delete(trace.KeyOf(object), metav1.DeleteOptions{}, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Standalone) populate(ctx context.Context, o StandaloneOptions) error {
	var platformObjects []Object
	for _, parts := range o.Platform {
		for _, object := range parts.Objects {
			fresh, err := Unstructured(object, apiserver.Scheme())
			if err != nil {
				return fmt.Errorf("%s: %w", parts.Name, err)
			}
			platformObjects = append(platformObjects, Object{Unstructured: fresh, Source: parts.Name})
		}
	}
	c, err := NewClient(s.Server, apiserver.Scheme(), o.Note)
	if err != nil {
		return err
	}
	for _, object := range WithPlatformObjects(o.Objects, platformObjects) {
		if err := object.Install(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// Close stops the controllers and ends all watches.
func (s *Standalone) Close() {
	s.stop()
	s.running.Wait()
	s.Server.Close()
}

// absentController does nothing. It replaces the built-in controller of the same name, to turn that off.
type absentController string

func (c absentController) Name() string { return string(c) }

func (absentController) Wake(controller.Reader, controller.Event) []controller.Key { return nil }

func (absentController) Sync(controller.Client, controller.Key) (time.Duration, error) { return 0, nil }
