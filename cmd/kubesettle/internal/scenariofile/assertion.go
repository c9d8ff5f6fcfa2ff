package scenariofile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

func (a *assertion) step(n *manifest.Node) (StepBuilder, error) {
	if a.Absent && (a.Condition != "" || a.Fields != nil) {
		return nil, n.Errorf("an object that is absent has no condition or fields")
	}
	condition, err := ParseCondition(a.Condition)
	if a.Condition != "" && (err != nil || condition.kind != "") {
		return nil, n.Field("condition").Errorf("condition must be of the form TYPE or TYPE=STATUS, such as Ready")
	}
	return a.stepOnObject(n, func(object *unstructured.Unstructured) harness.Step {
		return harness.Assert(a.description(), func(ctx context.Context, c client.Client) error {
			live := object.DeepCopy()
			key := client.ObjectKeyFromObject(live)
			if key.Namespace == "" {
				key.Namespace = "default" // the client ignores the namespace for a cluster-scoped kind
			}
			switch err := c.Get(ctx, key, live); {
			case a.Absent && apierrors.IsNotFound(err):
				return nil
			case err != nil:
				return err
			case a.Absent:
				return errors.New("it exists")
			case a.Condition != "":
				if err := condition.checkObject(live); err != nil {
					return err
				}
			}
			return checkSubset(a.Fields, live.Object, "", live.GetKind() == "Secret")
		})
	})
}

func (a *assertion) description() string {
	subject := a.Kind + " " + a.Name
	switch {
	case a.Absent:
		return subject + " is absent"
	case a.Condition != "":
		return subject + " has " + a.Condition
	case a.Fields != nil:
		return subject + " has the fields"
	}
	return subject + " exists"
}

// checkSubset returns an error unless got contains everything in want. Each item of a list in want must match some item in got, and a
// null in want requires the field to be absent. If secret is set, the error shows no values.
func checkSubset(want, got any, path string, secret bool) error {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(want)) {
			if err := checkSubset(want[key], fields[key], strings.TrimPrefix(path+"."+key, "."), secret); err != nil {
				return err
			}
		}
		return nil
	case []any:
		items, _ := got.([]any)
		if len(want) == 0 && len(items) > 0 {
			return fmt.Errorf("%s is not empty", path)
		}
		for i, wanted := range want {
			if !slices.ContainsFunc(items, func(item any) bool { return checkSubset(wanted, item, path, secret) == nil }) {
				return fmt.Errorf("none of the %d items of %s matches item %d of the assertion", len(items), path, i+1)
			}
		}
		return nil
	}
	switch wanted, found := formatValue(want), formatValue(got); {
	case wanted == found:
		return nil
	case secret:
		return fmt.Errorf("%s differs", path)
	default:
		return fmt.Errorf("%s is %s, and not %s", path, found, wanted)
	}
}

func formatValue(value any) string {
	if value == nil {
		return "absent"
	}
	data, _ := json.Marshal(value) // cannot fail, since the value was decoded from JSON
	return string(data)
}
