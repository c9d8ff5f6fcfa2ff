package conformance_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/conformance/internal/servers"
	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
)

const defaultRolesFile = "../internal/sim/rbac/defaults.jsonl"

func TestLiveDefaultRoles(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.ControllerManagerProgram)
	plane := binaries.StartForTest(t, binaries.Options{})
	manager, err := plane.StartControllerManager(binaries.ControllerManagerOptions{Controllers: []string{"clusterrole-aggregation-controller"}})
	if err != nil {
		t.Fatal(err)
	}
	real := clientFor(t, plane.Config)
	// The ClusterRole view is aggregated into edit, and edit into admin, so admin gets its rules last.
	err = wait.PollUntilContextTimeout(t.Context(), 200*time.Millisecond, stockTimeout, true, func(ctx context.Context) (bool, error) {
		var view, admin rbacv1.ClusterRole
		if real.Get(ctx, client.ObjectKey{Name: "view"}, &view) != nil || real.Get(ctx, client.ObjectKey{Name: "admin"}, &admin) != nil {
			return false, manager.Err()
		}
		covered, _ := validation.Covers(admin.Rules, view.Rules)
		return covered && len(view.Rules) > 0, manager.Err()
	})
	if err != nil {
		t.Fatal(err)
	}
	want := rolesAndBindings(t, real)
	if *recordAnswers {
		if err := os.WriteFile(defaultRolesFile, bytes.Join(append(slices.Clip(want), nil), []byte("\n")), 0o644); err != nil {
			t.Fatal(err)
		}
		t.Skip("recorded; the next run compares")
	}
	if difference := cmp.Diff(want, rolesAndBindings(t, clientFor(t, servers.Simulator(t)))); difference != "" {
		t.Errorf("the default roles differ (-real +simulated); -record stores the real ones:\n%s", difference)
	}
}

func clientFor(t *testing.T, config *rest.Config) client.Client {
	t.Helper()
	c, err := client.New(config, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// rolesAndBindings returns every RBAC role and binding as a line of JSON, without the metadata that differs between clusters.
func rolesAndBindings(t *testing.T, c client.Client) (lines [][]byte) {
	for _, kind := range []string{"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"} {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind + "List"))
		if err := c.List(t.Context(), &list); err != nil {
			t.Fatal(err)
		}
		for _, object := range list.Items {
			for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "managedFields"} {
				unstructured.RemoveNestedField(object.Object, "metadata", field)
			}
			line, err := json.Marshal(object.Object)
			if err != nil {
				t.Fatal(err)
			}
			lines = append(lines, line)
		}
	}
	return lines
}
