package catalogue

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	indexerv1 "github.com/kubesettle/kubesettle/scenarios/indexer/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// In these loops, admission changes an object, so the stored object never matches the desired one.

// replaceIf creates the desired Pod if it is missing. It deletes an outdated Pod, for the next reconcile to create again.
func replaceIf(ctx context.Context, r reconciler, desired *corev1.Pod, outdated func(live *corev1.Pod) bool) (ctrl.Result, error) {
	return ctrl.Result{}, ensure(ctx, r, desired, func(live *corev1.Pod) error {
		if !outdated(live) {
			return nil
		}
		return client.IgnoreNotFound(r.Delete(ctx, live, client.Preconditions{UID: &live.UID}))
	})
}

// containsAll reports whether live has every desired item, and perhaps more.
func containsAll[T any](live, desired []T) bool {
	return !slices.ContainsFunc(desired, func(wanted T) bool {
		return !slices.ContainsFunc(live, func(item T) bool { return equality.Semantic.DeepEqual(item, wanted) })
	})
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

// tokenVolume is an operator that recreates its Pod if the volumes differ. It means to ignore the ServiceAccount token volume,
// but looks for the name default-token-*. Since Kubernetes 1.21 that volume is named kube-api-access-*.
func tokenVolume() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := newPod(app)
		desired.Spec.Volumes = []corev1.Volume{emptyDir("home")}
		return replaceIf(ctx, r, desired, func(live *corev1.Pod) bool {
			if r.Fixed {
				return !containsAll(live.Spec.Volumes, desired.Spec.Volumes)
			}
			volumes := slices.DeleteFunc(live.Spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, "default-token-") })
			return !equality.Semantic.DeepEqual(volumes, desired.Spec.Volumes)
		})
	}
	return scenarios.Loop{
		Name:   "token-volume",
		Report: "jenkinsci/kubernetes-operator#550",
		Base:   operator{Reconcile: reconcile, Owns: kinds(&corev1.Pod{})}.scenario,
		Done:   podRuns(),
		Want:   scenarios.Want{Finding: reports.Recreate, Kind: "Pod", Field: "spec.volumes", Mentions: []string{"ServiceAccount admission"}},
	}
}

// eksIdentity is an operator that recreates its Pod if the environment variables differ. EKS adds
// variables to every Pod whose ServiceAccount names an IAM role.
func eksIdentity() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := newPod(app)
		env := []corev1.EnvVar{{Name: "RUNNER_NAME", Value: app.Name}}
		desired.Spec.ServiceAccountName = "runner"
		appContainer(&desired.Spec).Env = env
		return replaceIf(ctx, r, desired, func(live *corev1.Pod) bool {
			if r.Fixed {
				return !containsAll(appContainer(&live.Spec).Env, env)
			}
			return !equality.Semantic.DeepEqual(appContainer(&live.Spec).Env, env)
		})
	}
	return scenarios.Loop{
		Name:   "eks-identity",
		Report: "actions/actions-runner-controller#200",
		Base: func(fixed bool) harness.Scenario {
			account := &corev1.ServiceAccount{ObjectMeta: fixture.Named("runner")}
			account.Annotations = map[string]string{"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/runner"}
			s := operator{Reconcile: reconcile, Owns: kinds(&corev1.Pod{})}.scenario(fixed)
			s.Objects = []client.Object{account, webApp()}
			return s
		},
		Trigger: scenarios.On(platform.EKS(platform.OptIn)),
		Done:    podRuns(),
		Want:    scenarios.Want{Finding: reports.Recreate, Kind: "Pod", Field: "spec.containers[name=app].env", Mentions: []string{"EKS"}},
	}
}

// istioSidecar is an operator that recreates its Pod if the list of containers differs, as it does once Istio adds a sidecar.
func istioSidecar() scenarios.Loop {
	names := func(pod *corev1.Pod) (names []string) {
		for _, container := range pod.Spec.Containers {
			names = append(names, container.Name)
		}
		return names
	}
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := newPod(app)
		return replaceIf(ctx, r, desired, func(live *corev1.Pod) bool {
			if r.Fixed {
				return !containsAll(names(live), names(desired))
			}
			return !slices.Equal(names(live), names(desired))
		})
	}
	return scenarios.Loop{
		Name:    "istio-sidecar",
		Report:  "apecloud/kubeblocks#9267",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&corev1.Pod{})}.scenario,
		Trigger: scenarios.On(platform.Istio(platform.NoNativeSidecar)),
		Done:    podRuns(),
		Want:    scenarios.Want{Finding: reports.Recreate, Kind: "Pod", Field: "spec.containers[name=istio-proxy]", Mentions: []string{"Istio"}},
	}
}

// mirroredImage is an operator that recreates its Pod if the init container's image differs, as it does once admission
// points that image at a mirror. The fixed version compares with an annotation that records the image it asked for.
func mirroredImage() scenarios.Loop {
	const image, askedFor = "example.com/bootstrap:7", "catalogue.example.com/bootstrap-image"
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := newPod(app)
		desired.Spec.InitContainers = []corev1.Container{{Name: "bootstrap", Image: image}}
		desired.Annotations = map[string]string{askedFor: image}
		return replaceIf(ctx, r, desired, func(live *corev1.Pod) bool {
			if r.Fixed {
				return live.Annotations[askedFor] != image
			}
			return !slices.ContainsFunc(live.Spec.InitContainers, func(c corev1.Container) bool { return c.Image == image })
		})
	}
	return scenarios.Loop{
		Name:    "mirrored-image",
		Report:  "cloudnative-pg/cloudnative-pg#6344",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&corev1.Pod{})}.scenario,
		Trigger: scenarios.On(platform.ImageMirror("mirror.example.com")),
		Done:    podRuns(),
		Want:    scenarios.Want{Finding: reports.Recreate, Kind: "Pod", Field: "spec.initContainers[name=bootstrap].image", Mentions: []string{"mirror"}},
	}
}

// autopilotJobMinimum is a variant of [scenarios.AutopilotJob] whose CPU and memory requests are so low that Autopilot raises them.
func autopilotJobMinimum() scenarios.Loop {
	return withRequests("10m", "50Mi", "autopilot-job-minimum", scenarios.AutopilotJob())
}

// autopilotStorage is a variant of [scenarios.AutopilotDeployment] whose CPU and memory requests Autopilot accepts as they are. It still
// loops, because Autopilot adds a request for ephemeral storage.
func autopilotStorage() scenarios.Loop {
	loop := withRequests("500m", "1Gi", "autopilot-storage", scenarios.AutopilotDeployment())
	loop.Want.Field += ".requests.ephemeral-storage"
	return loop
}

func withRequests(cpu, memory, name string, loop scenarios.Loop) scenarios.Loop {
	base := loop.Base
	loop.Name = name
	loop.Base = func(fixed bool) harness.Scenario {
		s := base(fixed)
		scenarios.With(func(indexer *indexerv1.Indexer) {
			indexer.Spec.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
		})(&s)
		return s
	}
	return loop
}

// mutatedReplicaSets is a mistake in an admission policy, not in the operator. The policy edits ReplicaSets,
// so none matches its Deployment and Kubernetes keeps creating more. The fixed policy edits Pods instead.
func mutatedReplicaSets() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		return ctrl.Result{}, ensure(ctx, r, newDeployment(app), nil)
	}
	alwaysPull := func(spec *corev1.PodSpec) { appContainer(spec).ImagePullPolicy = corev1.PullAlways }
	return scenarios.Loop{
		Name:   "mutated-replica-sets",
		Report: "open-policy-agent/gatekeeper#2963",
		Base: func(fixed bool) harness.Scenario {
			policy := platform.Mutator("pull policy", func(set *appsv1.ReplicaSet) { alwaysPull(&set.Spec.Template.Spec) })
			if fixed {
				policy = platform.Mutator("pull policy", func(pod *corev1.Pod) { alwaysPull(&pod.Spec) })
			}
			s := operator{Reconcile: reconcile, Owns: kinds(&appsv1.Deployment{})}.scenario(fixed)
			s.Platform = []platform.Behavior{policy}
			return s
		},
		Done: deploymentAvailable(1),
		Want: scenarios.Want{Finding: reports.Growth, Kind: "ReplicaSet", Field: "spec.template.spec.containers[name=app].imagePullPolicy", Mentions: []string{"pull policy"}},
	}
}
