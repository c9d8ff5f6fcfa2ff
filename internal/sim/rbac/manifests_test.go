package rbac

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

const (
	appDefinition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: apps.example.com}, spec: {group: example.com}}"
	managerRole   = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: manager}, rules: [{apiGroups: [example.com], resources: [apps], verbs: [list, watch]}]}"
	peerRole      = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: peer}, rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}`
)

func bind(role, account string) string {
	return fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s}, "+
		"roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, namespace: shop, name: %[1]s}]}", account, role)
}

func deployment(name, container, account string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: %s}, "+
		"spec: {template: {spec: {serviceAccountName: %q, containers: [{name: %s}]}}}}", name, account, container)
}

func TestTheCandidatesAccount(t *testing.T) {
	alone, inShop := Candidate{Name: "redis", IsOnlyCandidate: true}, func(name string) types.NamespacedName { return types.NamespacedName{Namespace: "shop", Name: name} }
	enforced := func(name string) Account { return Account{"shop", name, true} }
	none := Account{Namespace: "default", Name: "redis"}
	for name, c := range map[string]struct {
		candidate Candidate
		objects   []string
		want      Account
	}{
		"no bindings":              {alone, []string{appDefinition}, none},
		"chosen":                   {Candidate{Name: "redis", Account: inShop("a")}, []string{bind("peer", "a"), bind("manager", "b")}, enforced("a")},
		"chosen, without roles":    {Candidate{Name: "redis", Account: inShop("a")}, []string{bind("manager", "b")}, Account{"shop", "a", false}},
		"bound to a missing role":  {Candidate{Name: "redis", Account: inShop("a")}, []string{bind("absent", "a")}, Account{"shop", "a", false}},
		"bound to a default role":  {Candidate{Name: "redis", Account: inShop("a")}, []string{bind("view", "a")}, enforced("a")},
		"a binary's Deployment":    {Candidate{Name: "redis", Deployment: inShop("d")}, []string{deployment("d", "main", ""), bind("peer", "default")}, enforced("default")},
		"named like it":            {Candidate{Name: "Redis"}, []string{appDefinition, bind("manager", "redis"), bind("manager", "other")}, enforced("redis")},
		"named like it, too weak":  {alone, []string{appDefinition, bind("peer", "redis")}, enforced("redis")},
		"the manager's":            {alone, []string{appDefinition, deployment("d", "manager", "a"), bind("manager", "a"), bind("manager", "b")}, enforced("a")},
		"the only one":             {alone, []string{appDefinition, bind("manager", "a"), bind("peer", "b")}, enforced("a")},
		"the only one, of two":     {Candidate{Name: "redis"}, []string{appDefinition, bind("manager", "a")}, none},
		"two would do":             {alone, []string{appDefinition, bind("manager", "a"), bind("manager", "b")}, none},
		"a workload's":             {alone, []string{appDefinition, bind("peer", "a")}, none},
		"a workload's, no CRDs":    {alone, []string{deployment("web", "main", "a"), bind("peer", "a")}, none},
		"a namesake workload's":    {alone, []string{appDefinition, bind("peer", "redis"), bind("manager", "a")}, enforced("a")},
		"a namesake Deployment's":  {alone, []string{appDefinition, deployment("redis", "main", "redis"), bind("peer", "redis")}, none},
		"another operator's":       {alone, []string{appDefinition, deployment("cert-operator", "manager", "a"), bind("peer", "a")}, none},
		"one that a resource asks": {alone, []string{appDefinition, bind("manager", "redis"), "{apiVersion: example.com/v1, kind: App, spec: {serviceAccount: {name: redis}}}"}, none},
		"before kustomize": {alone, []string{appDefinition, bind("manager", "a"), "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: election}, " +
			"roleRef: {kind: Role, name: election}, subjects: [{kind: ServiceAccount, namespace: shop, name: a}]}"}, Account{"shop", "a", false}},
	} {
		var objects []*unstructured.Unstructured
		for _, text := range append(c.objects, managerRole, peerRole) {
			object := new(unstructured.Unstructured)
			if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
				t.Fatal(err)
			}
			objects = append(objects, object)
		}
		if got, _ := ReadManifests(objects).AccountOf(c.candidate); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestDefaultsAreThoseOfKubernetes(t *testing.T) {
	counts := map[string]int{}
	for _, object := range Defaults() {
		counts[object.GetObjectKind().GroupVersionKind().Kind]++
		if object.GetLabels()["kubernetes.io/bootstrapping"] != "rbac-defaults" {
			t.Errorf("%s lacks the label", object.GetName())
		}
	}
	if got, want := fmt.Sprint(counts), "map[ClusterRole:68 ClusterRoleBinding:49 Role:7 RoleBinding:7]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
