package scenariofile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

var conditionForm = regexp.MustCompile(`^(?:(\w+)(?:/([\w.-]+))?:)?([\w./-]+)(?:=(?i:(true|false|unknown)))?$`)

// Condition is a status condition that objects must reach, such as Ready=True. It comes from --require-condition or the scenario file.
type Condition struct {
	text                              string
	kind, name, conditionType, status string
}

// ParseCondition reads [KIND[/NAME]:]TYPE[=STATUS].
func ParseCondition(text string) (Condition, error) {
	// Also accept "condition=Ready", the form that kubectl wait --for takes.
	parts := conditionForm.FindStringSubmatch(strings.TrimPrefix(text, "condition="))
	if parts == nil {
		return Condition{}, fmt.Errorf("the condition %.80q is not of the form [KIND[/NAME]:]TYPE[=True|False|Unknown], such as Ready or Cluster/main:Degraded=False", text)
	}
	return Condition{text, parts[1], parts[2], parts[3], cmp.Or(parts[4], "True")}, nil
}

// Step returns a step that asserts the condition. A condition without a kind, such as "Ready", applies to custom resources: if any
// object of a kind has a Ready condition, every object of that kind must be Ready.
func (c Condition) Step(documents []manifest.Document) (harness.Step, error) {
	kinds := customKinds(documents)
	if c.kind != "" {
		kind, err := findKind(c.kind, documents)
		if err != nil {
			return harness.Step{}, fmt.Errorf("the condition %s: %w", c.text, err)
		}
		kinds = []schema.GroupVersionKind{kind}
	} else if len(kinds) == 0 {
		return harness.Step{}, fmt.Errorf("the condition %s is about custom resources, but no CRD was loaded; name a kind, as in Deployment/web:Available", c.text)
	}
	return harness.Assert("the condition "+c.text, func(ctx context.Context, cluster client.Client) error {
		return c.check(ctx, cluster, kinds)
	}), nil
}

func (c Condition) check(ctx context.Context, cluster client.Client, kinds []schema.GroupVersionKind) error {
	var all, toCheck []unstructured.Unstructured
	for _, kind := range kinds {
		list := new(unstructured.UnstructuredList)
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := cluster.List(ctx, list); err != nil {
			return err
		}
		objects := slices.DeleteFunc(list.Items, func(o unstructured.Unstructured) bool { return c.name != "" && o.GetName() != c.name })
		if all = append(all, objects...); slices.ContainsFunc(objects, func(o unstructured.Unstructured) bool { return c.findIn(&o) != nil }) {
			toCheck = append(toCheck, objects...)
		}
	}
	switch {
	case len(all) == 0:
		return errors.New("there is no " + cmp.Or(strings.TrimSpace(c.kind+" "+c.name), "custom resource"))
	case len(toCheck) == 0:
		toCheck = all
	}
	for _, object := range toCheck {
		if err := c.checkObject(&object); err != nil {
			return err
		}
	}
	return nil
}

func (c Condition) findIn(object *unstructured.Unstructured) map[string]any {
	for _, condition := range listAt(object, "status", "conditions") {
		if strings.EqualFold(fmt.Sprint(condition["type"]), c.conditionType) {
			return condition
		}
	}
	return nil
}

func (c Condition) checkObject(object *unstructured.Unstructured) error {
	subject := object.GetKind() + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
	condition := c.findIn(object)
	if condition == nil {
		return fmt.Errorf("%s has no condition %s", subject, c.conditionType)
	}
	if strings.EqualFold(fmt.Sprint(condition["status"]), c.status) {
		return nil
	}
	text := fmt.Sprintf("%s has %s=%v", subject, c.conditionType, condition["status"])
	for _, key := range []string{"reason", "message"} {
		if value, _ := condition[key].(string); value != "" {
			text += ": " + value
		}
	}
	return errors.New(text)
}
