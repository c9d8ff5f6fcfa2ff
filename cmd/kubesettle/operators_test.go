package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubesettle/kubesettle/scenarios/cmd/operators"
)

// With one of these as its first argument, the test binary acts as an operator instead of running tests. That saves building separate
// binaries.
const asOperator, asLabelWebhook = "be-operator", "be-stamper"

func TestMain(m *testing.M) {
	roles := map[string]func([]string) error{asOperator: operators.Run, asLabelWebhook: runLabelWebhook, asScript: runScript}
	if len(os.Args) < 2 || roles[os.Args[1]] == nil {
		os.Exit(m.Run())
	}
	if err := roles[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// runLabelWebhook serves a webhook that sets the label "stamp", with certificates from controller-runtime's default folder. It then
// creates a ConfigMap for the webhook to label.
func runLabelWebhook(args []string) error {
	ctx := ctrl.SetupSignalHandler()
	port, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	c, err := client.New(ctrl.GetConfigOrDie(), client.Options{})
	if err != nil {
		return err
	}
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port})
	server.Register("/stamp", &webhook.Admission{Handler: setStampLabel})
	go func() {
		made := metav1.ObjectMeta{Namespace: "system", Name: "made", Labels: map[string]string{"stamp": "wanted"}}
		_ = wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			return server.StartedChecker()(nil) == nil && client.IgnoreAlreadyExists(c.Create(ctx, &corev1.ConfigMap{ObjectMeta: made})) == nil, nil
		})
	}()
	return server.Start(ctx)
}

var setStampLabel = admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
	return admission.Patched("", webhook.JSONPatchOp{Operation: "replace", Path: "/metadata/labels/stamp", Value: "given"})
})
