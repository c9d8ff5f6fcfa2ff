package catalogue

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// reconciler is passed to each catalogue operator's reconcile function. It holds a client, and says whether to run the fixed code.
type reconciler struct {
	client.Client
	// Fixed selects the version that does not make the mistake.
	Fixed bool
}

// operator describes a small controller for Apps. Most of the catalogue's cases are built from one.
type operator struct {
	// Name is "apps" by default.
	Name      string
	Reconcile func(context.Context, reconciler, *v1.App) (ctrl.Result, error)
	// A change to an object of a kind in Owns reconciles its owner. A change to one of a kind in Watches reconciles the App named "web".
	Owns, Watches []client.Object
	// SeesDeletion calls Reconcile even for an App that is being deleted.
	SeesDeletion bool
	Options      []harness.CandidateOption
}

func kinds(objects ...client.Object) []client.Object { return objects }

func (o operator) candidate(fixed bool) harness.Candidate {
	options := append([]harness.CandidateOption{harness.For(&v1.App{}), harness.Owns(o.Owns...)}, o.Options...)
	for _, kind := range o.Watches {
		options = append(options, harness.Watches(kind, handler.EnqueueRequestsFromMapFunc(toWebApp)))
	}
	return harness.Reconciler(cmp.Or(o.Name, "apps"), func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			app := &v1.App{}
			if err := c.Get(ctx, req.NamespacedName, app); err != nil || app.DeletionTimestamp != nil && !o.SeesDeletion {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			return o.Reconcile(ctx, reconciler{c, fixed}, app)
		})
	}, options...)
}

func toWebApp(context.Context, client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(webApp())}}
}

// scenario returns a scenario that runs the operator on one App. With fixed, the operator does not make its mistake.
func (o operator) scenario(fixed bool) harness.Scenario { return appScenario(o.candidate(fixed)) }

// withSteps returns a scenario that runs the fixed version of the operator on one App, and then runs the given steps.
func (o operator) withSteps(steps ...harness.Step) harness.Scenario {
	s := o.scenario(true)
	scenarios.Then(steps...)(&s)
	return s
}

func appScenario(candidates ...harness.Candidate) harness.Scenario {
	return harness.Scenario{
		Scheme:     fixture.Scheme(v1.AddToScheme),
		CRDs:       []string{crd("bases", "apps")},
		Objects:    []client.Object{webApp()},
		Candidates: candidates,
	}
}

func webApp() *v1.App {
	return &v1.App{ObjectMeta: fixture.Named("web"), Spec: v1.AppSpec{Image: "example.com/web:1"}}
}

func crd(folder, plural string) string {
	return fixture.Path("catalogue/config/crd/" + folder + "/catalogue.example.com_" + plural + ".yaml")
}

// ensure creates the desired object if it is missing. Otherwise it calls update with the live
// object, unless update is nil or the object is being deleted.
func ensure[T any, P fixture.Object[T]](ctx context.Context, c client.Client, desired P, update func(live P) error) error {
	live := P(new(T))
	err := c.Get(ctx, client.ObjectKeyFromObject(desired), live)
	if apierrors.IsNotFound(err) {
		return c.Create(ctx, desired)
	}
	if err != nil || update == nil || live.GetDeletionTimestamp() != nil {
		return err
	}
	return update(live)
}
