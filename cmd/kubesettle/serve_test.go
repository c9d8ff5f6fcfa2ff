package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const servedDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1", ports: [{containerPort: 80}]}]}
`

// runningServer is a running `kubesettle serve`.
type runningServer struct {
	kubeconfig string
	clients    *kubernetes.Clientset
	// stop ends the command as Ctrl-C would. It returns the exit status and standard error.
	stop func() (int, string)
}

func startServe(t *testing.T, stdin string, args ...string) runningServer {
	t.Helper()
	s := runningServer{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	ctx, signal := context.WithCancel(t.Context())
	var stderr bytes.Buffer
	exited := make(chan int, 1)
	go func() {
		exited <- execute(ctx, append([]string{"serve", "--kubeconfig", s.kubeconfig}, args...), strings.NewReader(stdin), io.Discard, &stderr)
	}()
	s.stop = sync.OnceValues(func() (int, string) {
		signal()
		status := <-exited
		return status, stderr.String()
	})
	t.Cleanup(func() { s.stop() })
	for {
		if data, err := os.ReadFile(s.kubeconfig); err == nil {
			config, err := clientcmd.RESTConfigFromKubeConfig(data)
			if err != nil {
				t.Fatal(err)
			}
			s.clients = kubernetes.NewForConfigOrDie(config)
			return s
		}
		if len(exited) > 0 {
			t.Fatal(s.stop())
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestServeHoldsItsObjectsOnceReadyAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := startServe(t, servedDeployment, "-f", "-", "-n", "shop", "--platform", "autopilot")
	web, err := s.clients.AppsV1().Deployments("shop").Get(t.Context(), "web", metav1.GetOptions{})
	if err != nil || web.Spec.Template.Spec.Containers[0].Resources.Requests.Cpu().IsZero() {
		t.Fatalf("want the Deployment as Autopilot leaves it, got %v, %v", web, err)
	}
	pods, err := s.clients.CoreV1().Pods("shop").Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if _, open := <-pods.ResultChan(); !open {
		t.Fatal("the Deployment got no Pod")
	}
	if status, stderr := s.stop(); status != 0 {
		t.Errorf("a signal gave exit status %d:\n%s", status, stderr)
	}
	for range pods.ResultChan() { // Blocks for ever unless stopping the server has closed the watch.
	}
	if _, err := os.Stat(s.kubeconfig); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the kubeconfig is still there: %v", err)
	}
}

func TestServeWithoutControllersStillTakesPods(t *testing.T) {
	t.Parallel()
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: lone}, spec: {containers: [{name: c, image: c}]}}"
	// The extra Pod, in the namespace "last", is there only to make start-up take longer. If a controller were running by mistake, it would
	// then have time to act on the objects created before that Pod.
	s := startServe(t, servedDeployment+"---\n"+pod+"\n---\n"+strings.Replace(pod, "lone", "lone, namespace: last", 1), "-f", "-", "--controllers", "none")
	sets, err := s.clients.AppsV1().ReplicaSets("").List(t.Context(), metav1.ListOptions{})
	if err != nil || len(sets.Items) > 0 {
		t.Errorf("want no ReplicaSet, got %v, %v", sets, err)
	}
	lone, err := s.clients.CoreV1().Pods("default").Get(t.Context(), "lone", metav1.GetOptions{})
	if err != nil || lone.Spec.NodeName != "" {
		t.Errorf("want an unscheduled Pod, got %v, %v", lone, err)
	}
}

func TestServeRefusesBadInputAndWritesNothing(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	fresh, precious := filepath.Join(folder, "fresh"), filepath.Join(folder, "config")
	const credentials = "{apiVersion: v1, kind: Config, users: [{name: admin, user: {token: only-copy}}]}"
	if err := os.WriteFile(precious, []byte(credentials), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"--kubeconfig must name":           {},
		"it was left alone":                {"--kubeconfig", precious},
		"not a regular file":               {"--kubeconfig", folder},
		"give files with -f":               {"--kubeconfig", fresh, "crds.yaml"},
		"takes all, nodes or none":         {"--kubeconfig", fresh, "--controllers", "off"},
		"autopilot":                        {"--kubeconfig", fresh, "--platform", "autopliot"},
		"spec.replicas: Invalid value: -1": {"--kubeconfig", fresh, "-f", "-"},
	} {
		var stderr bytes.Buffer
		stdin := strings.NewReader(strings.Replace(servedDeployment, "replicas: 2", "replicas: -1", 1))
		if status := execute(t.Context(), append([]string{"serve"}, args...), stdin, io.Discard, &stderr); status != exitBadInput || !strings.Contains(stderr.String(), want) {
			t.Errorf("%q gave status %d and %q, want %q", args, status, &stderr, want)
		}
	}
	files, _ := os.ReadDir(folder)
	if kept, _ := os.ReadFile(precious); string(kept) != credentials || len(files) != 1 {
		t.Errorf("the folder now holds %v, and the user's file %q", files, kept)
	}
}
