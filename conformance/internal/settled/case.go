// Package settled gives the simulated Kubernetes controllers and the real kube-controller-manager the same objects and edits, and
// compares the states that they settle in.
package settled

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// Case is a sequence of edits, made in a namespace that has the case's name. In its manifests and patches, CASE stands for that
// name. The names of its cluster-scoped objects begin with "CASE.".
type Case struct {
	Name  string
	Steps []Step
}

// Step is one edit to the cluster. The controllers are left to settle after each step.
type Step func(context.Context, caseClient) error

// Cases returns every case. The first step of each makes its namespace.
func Cases() []Case {
	cases := slices.Concat(deploymentCases(), statefulSetCases(), daemonSetCases(), jobCases(), ownerCases(), serviceCases(), clusterCases(), autoscalerCases(), quotaCases())
	for i, c := range cases {
		cases[i].Steps = slices.Insert(c.Steps, 0, create("{kind: Namespace, metadata: {name: CASE}}"))
	}
	return cases
}

func newCase(name string, steps ...Step) Case { return Case{name, steps} }

// caseClient is a client for one case. name is both the case's name and its namespace.
type caseClient struct {
	client.Client
	name string
}

func (s caseClient) expand(text string) string { return strings.ReplaceAll(text, "CASE", s.name) }

// find returns the object that target names: "Kind/name", or "Kind/prefix*" for the first with that prefix.
func (s caseClient) find(ctx context.Context, target string) (*unstructured.Unstructured, error) {
	kind, name, _ := strings.Cut(s.expand(target), "/")
	list := listOf(kind)
	if err := s.List(ctx, list, client.InNamespace(s.name)); err != nil {
		return nil, err
	}
	prefix, wild := strings.CutSuffix(name, "*")
	for _, object := range list.Items {
		if object.GetName() == name || wild && strings.HasPrefix(object.GetName(), prefix) {
			return &object, nil
		}
	}
	return nil, fmt.Errorf("there is no %s", target)
}

// create returns a step that creates objects from YAML manifests. The step fills in each object's apiVersion and namespace, and the uid of
// any ownerReference that has none.
func create(manifests ...string) Step {
	return func(ctx context.Context, s caseClient) error {
		for _, manifest := range manifests {
			object := new(unstructured.Unstructured)
			if err := yaml.Unmarshal([]byte(s.expand(manifest)), &object.Object); err != nil {
				return fmt.Errorf("%s: %w", manifest, err)
			}
			object.SetAPIVersion(apiVersions[object.GetKind()])
			object.SetNamespace(s.name)
			if err := s.fillOwnerReferences(ctx, object); err != nil {
				return err
			}
			if err := s.Create(ctx, object, client.FieldValidation(metav1.FieldValidationStrict)); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s caseClient) fillOwnerReferences(ctx context.Context, object *unstructured.Unstructured) error {
	references := object.GetOwnerReferences()
	for i, reference := range references {
		if reference.UID == "" {
			owner, err := s.find(ctx, reference.Kind+"/"+reference.Name)
			if err != nil {
				return err
			}
			references[i].APIVersion, references[i].UID = owner.GetAPIVersion(), owner.GetUID()
		}
	}
	object.SetOwnerReferences(references)
	return nil
}

func stepOn(target string, act func(context.Context, caseClient, *unstructured.Unstructured) error) Step {
	return func(ctx context.Context, s caseClient) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			object, err := s.find(ctx, target)
			if err != nil {
				return err
			}
			return act(ctx, s, object)
		})
	}
}

// patch returns a step that sends a merge patch, written in YAML. A patch that starts with "status:" goes to the
// status subresource.
func patch(target, changes string) Step {
	return stepOn(target, func(ctx context.Context, s caseClient, object *unstructured.Unstructured) error {
		data, err := yaml.YAMLToJSON([]byte(s.expand(changes)))
		if err != nil {
			return fmt.Errorf("%s: %w", changes, err)
		}
		if strings.HasPrefix(changes, "status:") {
			return s.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, data))
		}
		return s.Patch(ctx, object, client.RawPatch(types.MergePatchType, data), client.FieldValidation(metav1.FieldValidationStrict))
	})
}

func setImage(target, image string) Step {
	return patch(target, "spec: {template: {spec: {containers: "+containers(image)+"}}}")
}

func remove(target string, policy ...metav1.DeletionPropagation) Step {
	return stepOn(target, func(ctx context.Context, s caseClient, object *unstructured.Unstructured) error {
		options := new(client.DeleteOptions)
		if len(policy) > 0 {
			options.PropagationPolicy = &policy[0]
		}
		return s.Delete(ctx, object, options)
	})
}

func removeFinalizers(target string) Step { return patch(target, "metadata: {finalizers: null}") }

// together combines several edits into one step, so that the controllers are not left to settle between them.
func together(steps ...Step) Step {
	return func(ctx context.Context, s caseClient) error {
		for _, step := range steps {
			if err := step(ctx, s); err != nil {
				return err
			}
		}
		return nil
	}
}

func containers(image string) string {
	return "[{name: main, image: " + image + ", ports: [{name: http, containerPort: 8080}]}]"
}

// workload returns the manifest of a workload named web, such as a Deployment. spec holds further fields for its spec, as YAML.
func workload(kind, image, spec string) string {
	return fmt.Sprintf("{kind: %s, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, "+
		"template: {metadata: {labels: {app: web}}, spec: {containers: %s}}, %s}}", kind, containers(image), spec)
}

func pod(name, image, spec string) string {
	return fmt.Sprintf("{kind: Pod, metadata: {name: %s, labels: {app: web}}, spec: {containers: %s, %s}}", name, containers(image), spec)
}
