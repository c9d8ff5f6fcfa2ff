package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const asScript = "be-script"

// scriptedOperator is a fake operator for tests. It carries out its arguments in order, such as "sleep 5s" or "save done" (create the
// ConfigMap done), and then waits for a signal.
type scriptedOperator struct {
	signalled context.Context
}

func runScript(steps []string) error {
	s := scriptedOperator{ctrl.SetupSignalHandler()}
	for _, step := range steps {
		verb, object, _ := strings.Cut(step, " ")
		if err := s.do(verb, object); err != nil {
			fmt.Printf("level=error msg=%q\n", err)
		}
	}
	<-s.signalled.Done()
	return nil
}

func (s scriptedOperator) do(verb, object string) error {
	ctx := context.Background()
	period, _ := time.ParseDuration(object)
	switch verb {
	case "sleep":
		time.Sleep(period)
	case "fail":
		go func() {
			for ; ; time.Sleep(10 * time.Minute) {
				fmt.Printf("level=error msg=%q\n", object)
			}
		}()
	case "await":
		<-s.signalled.Done()
	case "exit":
		os.Exit(0)
	case "crash":
		os.Exit(4)
	case "count":
		listener, err := net.Listen("tcp", object)
		if err != nil {
			return err
		}
		go serveRequestCount(listener)
	case "stamp":
		port, _ := strconv.Atoi(object)
		server := webhook.NewServer(webhook.Options{Port: port})
		server.Register("/stamp", &webhook.Admission{Handler: setStampLabel})
		go func() { fmt.Println(server.Start(s.signalled)) }()
	case "follow":
		go logFileSize(object)
	case "incluster":
		config, err := rest.InClusterConfig()
		if err != nil {
			return err
		}
		namespace, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
		own, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(string(namespace)).Get(ctx, os.Getenv("HOSTNAME"), metav1.GetOptions{})
		fmt.Println("in cluster, in", own.Namespace)
		return err
	default:
		c, err := client.New(ctrl.GetConfigOrDie(), client.Options{})
		if err != nil {
			return err
		}
		return s.call(ctx, client.NewNamespacedClient(c, "default"), verb, object)
	}
	return nil
}

func (s scriptedOperator) call(ctx context.Context, c client.Client, verb, object string) error {
	switch verb {
	case "save":
		if c.Get(ctx, client.ObjectKey{Name: object}, new(corev1.ConfigMap)) == nil {
			return nil
		}
		return c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: object}})
	case "list":
		kind, selector, _ := strings.Cut(object, " ")
		return c.List(ctx, &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "example.com/v1", Kind: kind + "List"}},
			&client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: selector}})
	case "flip":
		period, _ := time.ParseDuration(object)
		for flipped := (&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "flipped"}}); s.signalled.Err() == nil; {
			if _, err := ctrl.CreateOrUpdate(ctx, c, flipped, func() error {
				flipped.Data = map[string]string{"side": map[string]string{"": "left", "left": "right", "right": "left"}[flipped.Data["side"]]}
				return nil
			}); err != nil {
				return err
			}
			time.Sleep(period)
		}
	// "resync PERIOD" lists ConfigMaps on a timer, until the timer fires a minute after it was due. That happens when kubesettle delays an
	// idle binary's timers to save time.
	case "resync":
		period, _ := time.ParseDuration(object)
		for last := time.Now(); time.Since(last) < period+time.Minute; {
			if err := c.List(ctx, new(corev1.ConfigMapList)); err != nil {
				return err
			}
			last = time.Now()
			select {
			case <-s.signalled.Done():
				os.Exit(0)
			case <-time.After(period):
			}
		}
	case "annotate":
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: object}}
		_, err := ctrl.CreateOrUpdate(ctx, c, lease, func() error {
			lease.Annotations = map[string]string{"seen": "yes"}
			return nil
		})
		return err
	case "get":
		if pod := new(corev1.Pod); c.Get(ctx, client.ObjectKey{Name: "db-0"}, pod) == nil {
			object = strings.Replace(object, "POD", pod.Status.PodIP, 1)
		}
		response, err := http.Get(object)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		fmt.Println(response.StatusCode, string(body))
		return err
	case "exec":
		config, words := ctrl.GetConfigOrDie(), strings.Fields(object)
		address := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name(words[0]).SubResource("exec").
			VersionedParams(&corev1.PodExecOptions{Command: words[1:], Stdout: true}, scheme.ParameterCodec).URL()
		executor, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, address)
		if err != nil {
			return err
		}
		return executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: os.Stdout})
	}
	return nil
}

// serveRequestCount answers the first HTTP request with "call 1", the second with "call 2", and so on.
func serveRequestCount(listener net.Listener) {
	var calls atomic.Int32
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "call ", calls.Add(1)) }))
}

func logFileSize(path string) {
	for last := -1; ; time.Sleep(time.Minute) {
		if data, _ := os.ReadFile(path); len(data) != last {
			last = len(data)
			fmt.Println(path, "holds", last, "bytes")
		}
	}
}
