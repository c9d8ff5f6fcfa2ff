package platform

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

const pluralPrefix = "plural:"

// Plural names the resource of a [StandIn] whose plural is irregular.
func Plural(resource string) Setting { return Setting(pluralPrefix + resource) }

// StandIn lets an operator use another project's custom resource, without that project's CRD or
// operator. The kind is namespaced, accepts any fields and has a status subresource.
// StandIn accepts the settings [ClusterScoped], [Ready] and [Plural].
func StandIn(kind schema.GroupVersionKind, settings ...Setting) Behavior {
	name := formatSelection("stand-in", append([]Setting{Setting(kind.Kind + "." + kind.Version + "." + kind.Group)}, settings...))
	if err := checkStandIn(kind, settings); err != nil {
		return invalidBehavior(name, err)
	}
	parts := behavior.Parts{Name: name, Objects: []client.Object{standInCRD(kind, settings)}}
	if slices.Contains(settings, Ready) {
		parts.Controllers = []controller.Controller{writers.New(kind.Kind+" stand-in", writers.Existing(markReady), writers.On(kind.GroupKind()))}
	}
	return newBehavior(parts)
}

func parseStandIn(values []string) Behavior {
	kind, _ := schema.ParseKindArg(values[0])
	if kind == nil {
		return invalidBehavior(formatSelection("stand-in", values), errors.New("write the kind as Kind.version.group, such as Certificate.v1.cert-manager.io"))
	}
	return StandIn(*kind, asSettings(values[1:])...)
}

func checkStandIn(kind schema.GroupVersionKind, settings []Setting) error {
	if !strings.Contains(kind.Group, ".") || len(validation.IsDNS1123Subdomain(kind.Group)) > 0 {
		return fmt.Errorf("group %q is not a domain name with a dot in it, which a custom resource needs", kind.Group)
	}
	plural := pluralOf(kind.Kind, settings)
	for _, part := range [][2]string{{"version", kind.Version}, {"kind", strings.ToLower(kind.Kind)}, {"plural", plural}} {
		if problems := validation.IsDNS1035Label(part[1]); len(problems) > 0 {
			return fmt.Errorf("%s %q is not valid: %s", part[0], part[1], problems[0])
		}
	}
	return checkSettings(settings, ClusterScoped, Ready, Plural(plural))
}

func pluralOf(kind string, settings []Setting) string {
	for _, setting := range settings {
		if plural, ok := strings.CutPrefix(string(setting), pluralPrefix); ok {
			return plural
		}
	}
	singular := strings.ToLower(kind)
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(singular, ending) })
	}
	switch {
	case endsIn("s", "x", "z", "ch", "sh"):
		return singular + "es"
	case endsIn("y") && !endsIn("ay", "ey", "oy", "uy"):
		return strings.TrimSuffix(singular, "y") + "ies"
	}
	return singular + "s"
}

func standInCRD(kind schema.GroupVersionKind, settings []Setting) *apiextensionsv1.CustomResourceDefinition {
	plural, scope := pluralOf(kind.Kind, settings), apiextensionsv1.NamespaceScoped
	if slices.Contains(settings, ClusterScoped) {
		scope = apiextensionsv1.ClusterScoped
	}
	return &apiextensionsv1.CustomResourceDefinition{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: crdKind.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: plural + "." + kind.Group,
			// Without this annotation, a CRD in a group under k8s.io is refused.
			Annotations: map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "unapproved, a stand-in"},
		},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group,
			Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, ListKind: kind.Kind + "List", Plural: plural, Singular: strings.ToLower(kind.Kind)},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name:         kind.Version,
				Served:       true,
				Storage:      true,
				Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}
}

// markReady gives the object a true Ready condition, once for each generation. It keeps the other conditions.
func markReady(writer controller.Client, stored *unstructured.Unstructured) error {
	conditions, _, _ := unstructured.NestedSlice(stored.Object, "status", "conditions")
	i := slices.IndexFunc(conditions, func(c any) bool {
		condition, _ := c.(map[string]any)
		return condition["type"] == "Ready"
	})
	if i < 0 {
		i, conditions = len(conditions), append(conditions, map[string]any{"type": "Ready"})
	}
	ready := conditions[i].(map[string]any)
	if ready["status"] == "True" && ready["observedGeneration"] == stored.GetGeneration() {
		return nil
	}
	if ready["status"] != "True" {
		ready["lastTransitionTime"] = time.Now().UTC().Format(time.RFC3339)
	}
	ready["status"], ready["reason"], ready["message"] = "True", "Ready", "a stand-in is always ready"
	ready["observedGeneration"] = stored.GetGeneration()
	return writers.UpdateStatus(writer, stored, "it is not Ready at its current generation", func(object *unstructured.Unstructured) {
		status, ok := object.Object["status"].(map[string]any)
		if !ok {
			status = map[string]any{}
		}
		status["conditions"], status["observedGeneration"] = conditions, stored.GetGeneration()
		object.Object["status"] = status
	})
}
