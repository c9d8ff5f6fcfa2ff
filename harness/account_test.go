package harness_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/reports"
)

// withRole adds the ServiceAccount shop/robot to the scenario. Its ClusterRole has the given rules, and lets the operator
// read the kinds that it watches.
func withRole(s harness.Scenario, rules ...rbacv1.PolicyRule) harness.Scenario {
	named := metav1.ObjectMeta{Name: "robot"}
	rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{"example.com", "apps", ""}, Resources: []string{"widgets", "deployments", "pods", "configmaps"}, Verbs: []string{"get", "list", "watch"}})
	s.Objects = append(s.Objects,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "robot"}},
		&rbacv1.ClusterRole{ObjectMeta: named, Rules: rules},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: named, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "robot"},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "shop", Name: "robot"}},
		})
	return s
}

func mayCreate(group, resource string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: []string{"create"}}
}

func TestEveryCallerHasItsIdentity(t *testing.T) {
	t.Parallel()
	checkIdentities(t, harness.Simulator)
}

func TestLiveEveryCallerHasItsIdentity(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.ControllerManagerProgram)
	checkIdentities(t, harness.Envtest)
}

func checkIdentities(t *testing.T, backend harness.Backend) {
	var mu sync.Mutex
	users, forbidden := map[string]authenticationv1.UserInfo{}, false
	s := withRole(scenario(operator("widgets", func(r widgetReconcile) error {
		mu.Lock()
		asked := forbidden
		mu.Unlock()
		if !asked {
			err := r.Create(r.ctx, &corev1.Secret{ObjectMeta: r.childMeta("secret")})
			mu.Lock()
			forbidden = apierrors.IsForbidden(err)
			mu.Unlock()
		}
		return r.setDeployment(func(*appsv1.Deployment) {})
	})), mayCreate("apps", "deployments"))
	s.Backend, s.Limits.ForcedPasses = backend, 2
	s.Platform = []platform.Behavior{platform.Admission(admissionObserver(func(request *admission.Request) {
		mu.Lock()
		defer mu.Unlock()
		if key := request.Resource.Resource + "/" + request.Subresource; request.Namespace == "shop" && users[key].Username == "" {
			users[key] = request.User
		}
	}))}
	expect(t, s, reports.Converged)

	if !forbidden {
		t.Error("the operator created a Secret, which its role does not allow")
	}
	for write, want := range map[string]string{
		"widgets/":     "kubesettle",
		"deployments/": "system:serviceaccount:shop:robot",
		"replicasets/": "system:serviceaccount:kube-system:deployment-controller",
		"pods/":        "system:serviceaccount:kube-system:replicaset-controller",
		"configmaps/":  "system:serviceaccount:kube-system:root-ca-cert-publisher",
		"pods/binding": "system:kube-scheduler",
		"pods/status":  "system:node:node-",
	} {
		if got := strings.TrimRight(users[write].Username, "123"); got != want {
			t.Errorf("%s was written by %q, want %q", write, got, want)
		}
	}
	robot := users["deployments/"]
	if robot.UID == "" || !slices.Equal(robot.Groups, []string{"system:serviceaccounts", "system:serviceaccounts:shop", "system:authenticated"}) {
		t.Errorf("the operator is %+v", robot)
	}
}

type admissionObserver func(*admission.Request)

func (admissionObserver) Name() string { return "witness" }

func (w admissionObserver) Validate(_ context.Context, request *admission.Request) error {
	w(request)
	return nil
}

func TestACandidateWithoutRolesMayDoAnything(t *testing.T) {
	t.Parallel()
	reviews := func(r widgetReconcile) error {
		for verb, want := range map[string]bool{"delete": true, "use": false} {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: "nodes"},
			}}
			if err := r.Create(r.ctx, review); err != nil || review.Status.Allowed != want {
				t.Errorf("may it %s? %v, %v", verb, review.Status.Allowed, err)
			}
		}
		return client.IgnoreAlreadyExists(setsFixedConfig(r))
	}
	s := withRole(scenario(operator("widgets", reviews, ignoreStatus, harness.WithServiceAccount("shop", "other"))))
	s.Platform = []platform.Behavior{platform.Admission(admission.OwnerReferencesPermissionEnforcement())}
	s.Limits.ForcedPasses = 2
	expect(t, s, reports.Converged)
}

func TestAMissingRuleIsAStuckFinding(t *testing.T) {
	t.Parallel()
	expect(t, withRole(scenario(operator("widgets", setsFixedConfig))), reports.Diverged, "stuck", "ConfigMap shop/*", "configmaps", "create", "ran as ServiceAccount shop/robot")

	mayNotListSecrets := operator("widgets", setsFixedConfig, ignoreStatus, harness.Owns(&corev1.Secret{}))
	expect(t, withRole(scenario(mayNotListSecrets), mayCreate("", "configmaps")), reports.Diverged, "stuck", "Secret *", "secrets", "list")

	grants := operator("widgets", func(r widgetReconcile) error {
		return client.IgnoreAlreadyExists(r.Create(r.ctx, &rbacv1.Role{ObjectMeta: r.childMeta("peers"), Rules: []rbacv1.PolicyRule{mayCreate("batch", "jobs")}}))
	})
	expect(t, withRole(scenario(grants), mayCreate(rbacv1.GroupName, "roles")), reports.Diverged, "stuck", "jobs", "create")

	owning := withRole(scenario(operator("widgets", setsFixedConfig)), mayCreate("", "configmaps"))
	expect(t, owning, reports.Converged)
	owning.Platform = []platform.Behavior{platform.Admission(admission.OwnerReferencesPermissionEnforcement())}
	expect(t, owning, reports.Diverged, "stuck", "widgets/finalizers", "update")
}

func TestAManagerHoldsItsLeaseInItsAccountsNamespace(t *testing.T) {
	t.Parallel()
	elects := harness.WithManagerOptions(func(o *manager.Options) { o.LeaderElection, o.LeaderElectionID = true, "widgets" })
	s := withRole(scenario(operator("widgets", setsFixedConfig, ignoreStatus, elects)), mayCreate("", "configmaps"))
	named := metav1.ObjectMeta{Namespace: "shop", Name: "election"}
	s.Objects = append(s.Objects,
		&rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"coordination.k8s.io", ""}, Resources: []string{"leases", "events"}, Verbs: []string{"*"}}}},
		&rbacv1.RoleBinding{
			ObjectMeta: named, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: named.Name},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "robot"}},
		})
	s.Limits.ForcedPasses = 2
	expect(t, s, reports.Converged)
}
