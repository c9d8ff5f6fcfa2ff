package catalogue

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	v2 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v2"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// lossyConversion is an operator that writes v2 of a custom resource, which is stored as v1. Its
// conversion webhook drops status.conditions on the way to v1, so the operator keeps setting them again.
func lossyConversion() scenarios.Loop {
	return scenarios.Loop{
		Name:   "lossy-conversion",
		Report: "knative-extensions/eventing-kafka#127",
		Base: func(fixed bool) harness.Scenario {
			return harness.Scenario{
				Scheme:  fixture.Scheme(v1.AddToScheme, v2.AddToScheme),
				CRDs:    []string{crd("bases", "channels")},
				Objects: []client.Object{&v1.Channel{ObjectMeta: fixture.Named("orders"), Spec: v1.ChannelSpec{NumPartitions: 3}}},
				Candidates: []harness.Candidate{harness.Manager("channels", func(_ context.Context, mgr ctrl.Manager) error {
					return channelOperator{mgr.GetClient(), fixed}.SetupWithManager(mgr)
				})},
			}
		},
		Done: fixture.Expect("the Channel is ready", "orders", func(channel *v1.Channel) bool {
			return meta.IsStatusConditionTrue(channel.Status.Conditions, "Ready")
		}),
		Want: scenarios.Want{Finding: reports.Futile, Kind: "Channel", Field: "status.conditions", Mentions: []string{"conversion"}},
	}
}

type channelOperator reconciler

func (r channelOperator) SetupWithManager(mgr ctrl.Manager) error {
	converter := conversion.NewHubSpokeConverter(&v1.Channel{}, conversion.NewSpokeConverter(&v2.Channel{}, r.fromStored, r.toStored))
	if err := ctrl.NewWebhookManagedBy(mgr, &v1.Channel{}).WithConverter(converter).Complete(); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&v2.Channel{}).Complete(reconcile.AsReconciler(r.Client, r))
}

func (r channelOperator) Reconcile(ctx context.Context, channel *v2.Channel) (ctrl.Result, error) {
	if !meta.SetStatusCondition(&channel.Status.Conditions, readyCondition(metav1.ConditionTrue, "TopicCreated")) {
		return ctrl.Result{}, nil
	}
	channel.Status.Address = "kafka://" + channel.Name
	return ctrl.Result{}, r.Status().Update(ctx, channel)
}

func (r channelOperator) fromStored(_ context.Context, from *v1.Channel, to *v2.Channel) error {
	to.ObjectMeta, to.Spec.Partitions, to.Status = from.ObjectMeta, from.Spec.NumPartitions, v2.ChannelStatus(from.Status)
	return nil
}

func (r channelOperator) toStored(_ context.Context, from *v2.Channel, to *v1.Channel) error {
	to.ObjectMeta, to.Spec.NumPartitions, to.Status.Address = from.ObjectMeta, from.Spec.Partitions, from.Status.Address
	if r.Fixed {
		to.Status.Conditions = from.Status.Conditions
	}
	return nil
}
