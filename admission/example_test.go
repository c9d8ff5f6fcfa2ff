package admission_test

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/admission"
)

func shopPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "nginx:1.27"}}},
	}
}

func widgetCRD() *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.UnmarshalStrict([]byte(`
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                color: {type: string, default: blue}
                size:
                  type: integer
                  x-kubernetes-validations: [{rule: self >= oldSelf, message: may not shrink}]
`), crd); err != nil {
		panic(err)
	}
	return crd
}

func widget(spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1",
		"kind":       "Widget",
		"metadata":   map[string]any{"namespace": "shop", "name": "w"},
		"spec":       spec,
	}}
}

// The default admission plugins add image pull secrets, a token mount and tolerations to a new Pod. A controller that compares the Pod
// it sent with the Pod it reads back must expect these additions.
func ExampleChain_Create() {
	chain := admission.Chain{
		Plugins: admission.Stock(),
		Objects: []client.Object{&corev1.ServiceAccount{
			ObjectMeta:       metav1.ObjectMeta{Namespace: "shop", Name: "default"},
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}},
		}},
	}
	pod := shopPod()
	if _, err := chain.Create(context.Background(), pod); err != nil {
		fmt.Println(err)
	}
	fmt.Println(pod.Spec.ImagePullSecrets)
	fmt.Println(pod.Spec.Containers[0].VolumeMounts[0].MountPath)
	fmt.Println(pod.Spec.Tolerations[0].Key)
	// Output:
	// [{regcred}]
	// /var/run/secrets/kubernetes.io/serviceaccount
	// node.kubernetes.io/not-ready
}

// A custom resource is validated by its CRD, CEL rules included.
func ExampleChain_Update() {
	chain := admission.Chain{Objects: []client.Object{widgetCRD()}}
	_, err := chain.Update(context.Background(), widget(map[string]any{"size": int64(1)}), widget(map[string]any{"size": int64(2)}))
	fmt.Println(err)
	// Output: Widget.example.com "w" is invalid: spec.size: Invalid value: 1: may not shrink
}

func ExampleDefault() {
	pod := shopPod()
	if err := admission.Default(pod); err != nil {
		fmt.Println(err)
	}
	fmt.Println(pod.Spec.RestartPolicy, pod.Spec.Containers[0].ImagePullPolicy)
	// Output: Always IfNotPresent
}

func ExampleDefault_customResource() {
	object := widget(map[string]any{"misspelt": true})
	if err := admission.Default(object, widgetCRD()); err != nil {
		fmt.Println(err)
	}
	fmt.Println(object.Object["spec"])
	// Output: map[color:blue]
}

func ExampleMutate() {
	mirror := admission.Mutate("image mirror", func(_ *admission.Request, pod *corev1.Pod) error {
		pod.Spec.Containers[0].Image = "mirror.example.com/" + pod.Spec.Containers[0].Image
		return nil
	})
	pod := shopPod()
	if _, err := (admission.Chain{Plugins: []admission.Plugin{mirror}}).Create(context.Background(), pod); err != nil {
		fmt.Println(err)
	}
	fmt.Println(pod.Spec.Containers[0].Image)
	// Output: mirror.example.com/nginx:1.27
}

func ExampleValidate() {
	owned := admission.Validate("team label", func(_ *admission.Request, object client.Object) error {
		if object.GetLabels()["team"] == "" {
			return errors.New("it needs a team label")
		}
		return nil
	})
	_, err := admission.Chain{Plugins: []admission.Plugin{owned}}.Create(context.Background(), shopPod())
	fmt.Println(err)
	// Output: pods "web" is forbidden: it needs a team label
}
