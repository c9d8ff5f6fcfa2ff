package clientgo_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/clientgo"
)

func Example() {
	run := func(ctx context.Context, config *rest.Config) error {
		clients := fake.NewClientset()
		if err := clientgo.Connect(config, &clients.Fake, nil); err != nil {
			return err
		}
		return runServiceController(ctx, clients, annotate(func() string { return "yes" }))
	}
	result, actions, err := clientgo.Run(context.Background(), harness.Scenario{
		Objects: []client.Object{&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
		}},
		Candidates: []harness.Candidate{harness.Func("annotator", run)},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(result.Verdict)
	for _, action := range actions {
		fmt.Println(action.GetVerb(), action.GetResource().Resource)
	}
	// Output:
	// converged
	// update services
}
