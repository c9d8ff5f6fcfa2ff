package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/engine"
)

// Step is a change, a restart or an assertion that follows once the cluster has settled. A Step never modifies the Go
// objects that it was made from, so it may be reused.
type Step struct {
	step engine.Step
	// candidateNames are the candidates that the step restarts or upgrades. newName is the name of the candidate that an upgrade starts.
	candidateNames []string
	newName        string
	stubs          []Stub
	err            error
}

var errNilObject = errors.New("its object is nil")

// Apply creates the objects, or replaces those that exist.
func Apply(objects ...client.Object) Step {
	if len(objects) == 0 || slices.ContainsFunc(objects, isNil) {
		return Step{err: errNilObject}
	}
	return Do("apply "+describe(objects...), func(ctx context.Context, c client.Client) error {
		for _, object := range objects {
			if err := engine.Put(ctx, c, object); err != nil {
				return err
			}
		}
		return nil
	})
}

// Patch sends a JSON merge patch, such as `{"spec":{"replicas":3}}`, to the object of that kind and name. If the patch
// has a status, it is sent to the status subresource too.
func Patch(object client.Object, mergePatch string) Step {
	return onObject("patch", object, func(ctx context.Context, c client.Client, target client.Object) error {
		patch := client.RawPatch(types.MergePatchType, []byte(mergePatch))
		var fields map[string]json.RawMessage
		if err := cmp.Or(c.Patch(ctx, target, patch), json.Unmarshal([]byte(mergePatch), &fields)); err != nil || fields["status"] == nil {
			return err
		}
		return client.IgnoreNotFound(c.Status().Patch(ctx, target, patch)) // NotFound means no status subresource, so the patch above set the status
	})
}

// Edit reads the object of that kind and name, lets edit change it, and updates it.
func Edit[T client.Object](object T, edit func(T)) Step {
	return onObject("edit", object, func(ctx context.Context, c client.Client, target client.Object) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live := emptyCopy(target).(T)
			if err := c.Get(ctx, client.ObjectKeyFromObject(target), live); err != nil {
				return err
			}
			edit(live)
			return c.Update(ctx, live)
		})
	})
}

// Delete deletes the object of that kind and name. If a finalizer still holds the object once the cluster has settled,
// that is an Unmet finding. For a foreground deletion, pass client.PropagationPolicy(metav1.DeletePropagationForeground).
func Delete(object client.Object, options ...client.DeleteOption) Step {
	s := onObject("delete", object, func(ctx context.Context, c client.Client, target client.Object) error {
		return c.Delete(ctx, target, options...)
	})
	s.step.Subject = object
	s.step.Check = func(ctx context.Context, c client.Client) error {
		target := targetOf(c, object)
		err := c.Get(ctx, client.ObjectKeyFromObject(target), target)
		switch {
		case apierrors.IsNotFound(err), err == nil && target.GetDeletionTimestamp() == nil: // deleted, or already recreated
			return nil
		case err == nil:
			return fmt.Errorf("the deletion never finishes, because nobody removes the finalizers %v", target.GetFinalizers())
		}
		return err
	}
	return s
}

// Restart stops and starts the named candidates, or all candidates if no name is given.
func Restart(names ...string) Step {
	return Step{candidateNames: names, step: engine.Step{
		Name: strings.TrimSpace("restart " + strings.Join(names, ", ")),
		Restart: func(program candidate.Program) (candidate.Program, bool) {
			return program, len(names) == 0 || slices.Contains(names, program.Name)
		},
	}}
}

// Upgrade stops the named candidate, and starts another in its place.
func Upgrade(name string, next Candidate) Step {
	return Step{candidateNames: []string{name}, newName: next.program.Name, stubs: next.stubs, err: next.validate(), step: engine.Step{
		Name:      "upgrade " + name + " to " + next.program.Name,
		RealClock: next.program.RealClock,
		Restart:   func(program candidate.Program) (candidate.Program, bool) { return next.program, program.Name == name },
	}}
}

// Wait lets time pass, so that timers longer than Limits.Horizon fire.
func Wait(d time.Duration) Step {
	if d < 0 {
		return Step{err: fmt.Errorf("it waits for a negative time, %s", d)}
	}
	return Step{step: engine.Step{Name: "wait " + d.String(), Wait: d}}
}

// Do calls act to change the cluster in any way. act gets an uncached client.
func Do(name string, act func(context.Context, client.Client) error) Step {
	if act == nil {
		return Step{err: errNoFunction}
	}
	return Step{step: engine.Step{Name: name, Act: act}}
}

// Assert calls check once the cluster has settled. If check returns an error, the run gets an Unmet finding.
func Assert(name string, check func(context.Context, client.Client) error) Step {
	if check == nil {
		return Step{err: errNoFunction}
	}
	return Step{step: engine.Step{Name: "assert " + name, Check: check}}
}

func onObject(verb string, object client.Object, act func(context.Context, client.Client, client.Object) error) Step {
	if isNil(object) {
		return Step{err: errNilObject}
	}
	return Do(verb+" "+describe(object), func(ctx context.Context, c client.Client) error { return act(ctx, c, targetOf(c, object)) })
}

// targetOf returns an empty object of the same kind and name, in the namespace where Apply would put it.
func targetOf(c client.Client, object client.Object) client.Object {
	target := emptyCopy(object)
	if namespaced, _ := c.IsObjectNamespaced(target); namespaced && target.GetNamespace() == "" {
		target.SetNamespace(metav1.NamespaceDefault)
	}
	return target
}

func emptyCopy(object client.Object) client.Object {
	empty := reflect.New(reflect.TypeOf(object).Elem()).Interface().(client.Object)
	empty.GetObjectKind().SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	empty.SetNamespace(object.GetNamespace())
	empty.SetName(object.GetName())
	return empty
}

func isNil(object client.Object) bool {
	value := reflect.ValueOf(object)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}

func describe(objects ...client.Object) string {
	first := objects[0]
	kind := first.GetObjectKind().GroupVersionKind().Kind
	if kind == "" {
		kind = reflect.TypeOf(first).Elem().Name()
	}
	text := kind + " " + strings.TrimPrefix(first.GetNamespace()+"/"+first.GetName(), "/")
	if len(objects) > 1 {
		text += fmt.Sprintf(" and %d more", len(objects)-1)
	}
	return text
}
