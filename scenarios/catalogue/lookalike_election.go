package catalogue

import (
	"context"
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// leaseElection is an operator with leader election, which renews its Lease for ever.
func leaseElection() LookAlike {
	elect := harness.WithManagerOptions(func(options *ctrl.Options) {
		options.LeaderElection = true
		options.LeaderElectionNamespace, options.LeaderElectionID = fixture.Namespace, "apps-leader"
	})
	held := fixture.Expect("the Lease is held", "apps-leader", func(lease *coordinationv1.Lease) bool {
		return ptr.Deref(lease.Spec.HolderIdentity, "") != ""
	})
	elected := operator{Reconcile: keepConfigMap, Options: []harness.CandidateOption{elect}}
	return LookAlike{Name: "lease-election", Scenario: elected.withSteps(configured(), held)}
}

// configMapElection is a client-go program that keeps renewing a leader election lock in a ConfigMap, as older operators do.
func configMapElection() LookAlike {
	s := appScenario(harness.Func("apps", func(ctx context.Context, config *rest.Config) error {
		c, err := client.New(config, client.Options{Scheme: fixture.Scheme(corev1.AddToScheme, v1.AddToScheme)})
		if err != nil {
			return err
		}
		lead := func(ctx context.Context) {
			app := webApp()
			if c.Get(ctx, client.ObjectKeyFromObject(app), app) == nil {
				_ = ensure(ctx, c, newConfigMap(app), nil) // If this fails, the scenario's last step fails too.
			}
		}
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock:          &configMapLock{client: c, stored: corev1.ConfigMap{ObjectMeta: fixture.Named("apps-leader")}},
			LeaseDuration: 60 * time.Second, RenewDeadline: 40 * time.Second, RetryPeriod: 10 * time.Second,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: lead, OnStoppedLeading: func() {}},
		})
		return nil
	}))
	s.Steps = []harness.Step{configured()}
	return LookAlike{Name: "config-map-election", Scenario: s}
}

// configMapLock is a leader election lock that keeps its record in a ConfigMap's annotation,
// as client-go could before it dropped every kind of lock but Leases.
type configMapLock struct {
	client client.Client
	stored corev1.ConfigMap
}

func (l *configMapLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if err := l.client.Get(ctx, client.ObjectKeyFromObject(&l.stored), &l.stored); err != nil {
		return nil, nil, err
	}
	record, raw := &resourcelock.LeaderElectionRecord{}, []byte(l.stored.Annotations[resourcelock.LeaderElectionRecordAnnotationKey])
	return record, raw, json.Unmarshal(raw, record)
}

func (l *configMapLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := l.annotate(record); err != nil {
		return err
	}
	return l.client.Create(ctx, &l.stored)
}

func (l *configMapLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := l.annotate(record); err != nil {
		return err
	}
	return l.client.Update(ctx, &l.stored)
}

func (l *configMapLock) annotate(record resourcelock.LeaderElectionRecord) error {
	raw, err := json.Marshal(record)
	metav1.SetMetaDataAnnotation(&l.stored.ObjectMeta, resourcelock.LeaderElectionRecordAnnotationKey, string(raw))
	return err
}

func (l *configMapLock) RecordEvent(string) {}
func (l *configMapLock) Identity() string   { return "apps-0" }
func (l *configMapLock) Describe() string   { return l.stored.Name }
