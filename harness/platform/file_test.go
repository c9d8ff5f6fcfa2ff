package platform

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

func TestAFileIsAPlatform(t *testing.T) {
	acme, err := Parse("testdata/acme.yaml=slow-backup")
	if err != nil || acme.String() != "testdata/acme.yaml=slow-backup" {
		t.Fatalf("got %q, %v", acme, err)
	}
	inCluster(t, []Behavior{acme}, func(c *testCluster) {
		stored := create(c, pod())
		expect(c, "containers", containerNames(stored)[1], []string{"app", "shipper"})
		expect(c, "annotations", stored.Annotations, map[string]string{"acme.example/source": "shop/app"})
		create(c, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "blog"}})
		expect(c, "in another namespace", containerNames(create(c, pod(func(p *corev1.Pod) { p.Namespace = "blog" })))[1], []string{"app"})
		expectRefusal(c, pod(func(p *corev1.Pod) { p.Spec.Containers[0].Image = "app:latest" }), "pin the image")

		start := time.Now()
		expect(c, "labels", create(c, &corev1.Secret{ObjectMeta: objectMeta("web")}).Labels, map[string]string{"acme.example/backup": "weekly"})
		expect(c, "delay", c.writesBy("backup agent")[0].Time.Sub(start), 30*time.Second)
	})
}

func TestTheManualShowsTheTestedFile(t *testing.T) {
	page, err := os.ReadFile("../../docs/platform-files.md")
	example, exampleErr := os.ReadFile("testdata/acme.yaml")
	if err != nil || exampleErr != nil || !strings.Contains(string(page), string(example)) {
		t.Errorf("docs/platform-files.md does not show testdata/acme.yaml: %v", errors.Join(err, exampleErr))
	}
}

func TestAControllersFaultEndsTheRun(t *testing.T) {
	for key, want := range map[string]string{
		"trigger: oldObject.data.a == 'b'":                                           "p.yaml:6: no such key",
		"when: object.data.a == 'b'":                                                 "p.yaml:6: no such key: data",
		"creates: [{apiVersion: example.com/v1, kind: Absent, metadata: {name: a}}]": `p.yaml:3: no matches for kind "Absent"`,
	} {
		path := filepath.Join(t.TempDir(), "p.yaml")
		text := "version: 1\ncontrollers:\n- name: ours\n  kinds: [Secret]\n  mutations: [{set: metadata.labels.a, value: b}]\n  " + key
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		inCluster(t, []Behavior{File(path)}, func(c *testCluster) {
			_, err := c.client.Create(&corev1.Secret{ObjectMeta: objectMeta("web")}, "")
			c.must(err)
			c.run(20)
			if err := errors.Join(c.failures...); !errors.Is(err, writers.ErrUserFunction) || !strings.Contains(err.Error(), want) {
				c.Errorf("%s failed with %v, want %s", key, err, want)
			}
		})
	}
}
