package harness_test

import (
	"context"
	"fmt"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	"github.com/kubesettle/kubesettle/harness"
)

type timerInSeconds struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Seconds           int `json:"seconds"`
}

func (*timerInSeconds) Hub() {}

func (t *timerInSeconds) DeepCopyObject() runtime.Object {
	return &timerInSeconds{t.TypeMeta, *t.DeepCopy(), t.Seconds}
}

type timerInMinutes struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Minutes           int `json:"minutes"`
}

func (t *timerInMinutes) DeepCopyObject() runtime.Object {
	return &timerInMinutes{t.TypeMeta, *t.DeepCopy(), t.Minutes}
}

func (t *timerInMinutes) ConvertTo(hub conversion.Hub) error {
	to := hub.(*timerInSeconds)
	to.ObjectMeta, to.Seconds = t.ObjectMeta, 60*t.Minutes
	return nil
}

func (t *timerInMinutes) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*timerInSeconds)
	t.ObjectMeta, t.Minutes = from.ObjectMeta, from.Seconds/60
	return nil
}

// The CRDs that kubebuilder generates name no conversion webhook, so the harness must add one for Hub and Convertible types.
func TestHubAndSpokeTypesConvertWithoutAWebhookInTheCRD(t *testing.T) {
	anything := &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}}
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "timers.example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Timer", Plural: "timers"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
				{Name: "v1", Served: true, Schema: anything}, {Name: "v2", Served: true, Storage: true, Schema: anything},
			},
		},
	}
	s := scenario(operator("op", setsFixedConfig))
	s.Scheme = runtime.NewScheme()
	s.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Timer"}, &timerInMinutes{})
	s.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v2", Kind: "Timer"}, &timerInSeconds{})
	s.Objects = append(s.Objects, crd, &timerInMinutes{ObjectMeta: metav1.ObjectMeta{Name: "tea"}, Minutes: 3})
	s.Steps = []harness.Step{harness.Assert("it is converted", func(ctx context.Context, c client.Client) error {
		var timer timerInSeconds
		if err := c.Get(ctx, client.ObjectKey{Namespace: "default", Name: "tea"}, &timer); err != nil || timer.Seconds != 180 {
			return fmt.Errorf("got %d seconds, %w", timer.Seconds, err)
		}
		return nil
	})}
	harness.Check(t, s)
}
