package platform

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

// Filter narrows the objects that a [Mutator] or a [Writer] sees.
type Filter struct{ kind schema.GroupKind }

// OfKind limits a [Mutator] or a [Writer] to one group and kind, and ignores the version. It is required
// when the edit function takes *unstructured.Unstructured. With the Go type of a custom
// resource, use it to tell apart kinds that have the same name in different groups.
func OfKind(kind schema.GroupVersionKind) Filter { return Filter{kind.GroupKind()} }

// Mutator is a mutating webhook of your own: edit changes each T that is created
// or updated. Pods are edited only when they are created, since little of their
// spec may change later. For more control, use [Admission].
//
// T is the Go type of a built-in kind or of a custom resource. A custom resource's kind is
// taken from the Go type's name. T may also be *unstructured.Unstructured, with [OfKind].
func Mutator[T client.Object](name string, edit func(T), filters ...Filter) Behavior {
	e, err := newEdit(name, edit, filters)
	return newBehavior(behavior.Parts{Name: name, Err: err, Plugins: []admission.Plugin{editPlugin{name, e}}})
}

// Writer adds a controller of your own, which runs beside the operator. After every change to an object of type T, it
// calls edit on a copy, and updates the object if edit changed the copy. [Mutator] says which types T may be.
func Writer[T client.Object](name string, edit func(T), filters ...Filter) Behavior {
	e, err := newEdit(name, edit, filters)
	return newBehavior(behavior.Parts{Name: name, Err: err, Controllers: []controller.Controller{e.Writer("")}})
}

// StatusWriter is a [Writer] that writes the status subresource.
func StatusWriter[T client.Object](name string, edit func(T), filters ...Filter) Behavior {
	e, err := newEdit(name, edit, filters)
	return newBehavior(behavior.Parts{Name: name, Err: err, Controllers: []controller.Controller{e.Writer("status")}})
}

func newEdit[T client.Object](name string, edit func(T), filters []Filter) (writers.Edit, error) {
	var kind schema.GroupKind
	for _, filter := range filters {
		if filter.kind.Kind == "" || kind.Kind != "" {
			return writers.Edit{}, errors.New("OfKind must name a kind, and may be given once")
		}
		kind = filter.kind
	}
	return writers.NewEdit(name, edit, kind)
}

type editPlugin struct {
	name string
	edit writers.Edit
}

func (p editPlugin) Name() string { return p.name }

func (p editPlugin) Handles(request *admission.Request) bool {
	_, isPod := request.Object.(*corev1.Pod)
	return request.Subresource == "" && (!isPod || request.Operation == admission.Create) && p.edit.Covers(request.Kind, request.Object)
}

func (p editPlugin) Mutate(ctx context.Context, request *admission.Request) error {
	if !p.Handles(request) {
		return nil
	}
	if err := p.edit.Apply(request.Kind, request.Object); err != nil {
		return apierrors.NewInternalError(err)
	}
	return writers.Reinvoke(ctx, request, p.name)
}

// Admission adds plugins of your own, which run where webhooks do. A plugin that
// panics fails the write.
func Admission(plugins ...admission.Plugin) Behavior {
	if len(plugins) == 0 {
		return invalidBehavior("admission", errors.New("give at least one plugin"))
	}
	var parts behavior.Parts
	var names []string
	for i, plugin := range plugins {
		guarded, err := newGuardedPlugin(plugin)
		if err != nil {
			return invalidBehavior("admission", fmt.Errorf("plugin %d: %w", i+1, err))
		}
		names, parts.Plugins = append(names, guarded.name), append(parts.Plugins, guarded)
	}
	parts.Name = join(names, ", ")
	return newBehavior(parts)
}

// guardedPlugin turns the panics of a user's plugin into errors.
type guardedPlugin struct {
	name      string
	scope     admission.Scoped
	mutator   admission.Mutator
	validator admission.Validator
}

func newGuardedPlugin(plugin admission.Plugin) (guardedPlugin, error) {
	var g guardedPlugin
	g.scope, _ = plugin.(admission.Scoped)
	g.mutator, _ = plugin.(admission.Mutator)
	g.validator, _ = plugin.(admission.Validator)
	if g.mutator == nil && g.validator == nil {
		return g, fmt.Errorf("%T is neither an admission.Mutator nor an admission.Validator", plugin)
	}
	err := writers.Guard("Name", func() error {
		g.name = plugin.Name()
		return nil
	})
	return g, err
}

func (g guardedPlugin) Name() string { return g.name }

func (g guardedPlugin) Mutate(ctx context.Context, request *admission.Request) error {
	if g.mutator == nil {
		return nil
	}
	return g.call(ctx, request, g.mutator.Mutate)
}

func (g guardedPlugin) Validate(ctx context.Context, request *admission.Request) error {
	if g.validator == nil {
		return nil
	}
	return g.call(ctx, request, g.validator.Validate)
}

func (g guardedPlugin) call(ctx context.Context, request *admission.Request, stage func(context.Context, *admission.Request) error) error {
	err := writers.Guard(g.name, func() error {
		if g.scope != nil && !g.scope.Handles(request) {
			return nil
		}
		return stage(ctx, request)
	})
	if errors.Is(err, writers.ErrUserFunction) {
		return apierrors.NewInternalError(err)
	}
	return err
}
