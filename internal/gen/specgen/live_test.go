package specgen

import (
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
)

// A real API server validates each generated object. Each Pod template is validated again inside a Deployment.
func TestLiveObjectsAreValid(t *testing.T) {
	log.SetLogger(logr.Discard())
	config := rest.CopyConfig(binaries.StartForTest(t, binaries.Options{}).Config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	for path, s := range measuredSpaces() {
		d := definition(path)
		d.Spec.Conversion = nil
		must(envtest.InstallCRDs(config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{d}}))
		c := client.NewDryRunClient(must(client.New(config, client.Options{})))
		contents, valid := generated(s, 400), 0
		for _, content := range contents {
			err := c.Create(t.Context(), &unstructured.Unstructured{Object: runtime.DeepCopyJSON(content)})
			if err == nil && path == workloadCRD {
				err = c.Create(t.Context(), inDeployment(func(d *appsv1.DeploymentSpec, template any) {
					must(0, decodeInto(template, &d.Template))
				})(s.byPath["spec.template"].valuesIn(content)[0]))
			}
			if err == nil {
				valid++
			} else if s.embeddedTypesValid(content) {
				t.Logf("refused against expectation: %v", err)
			}
		}
		t.Logf("%s: %d of %d are valid", filepath.Base(path), valid, len(contents))
		if valid*10 < len(contents)*9 {
			t.Errorf("%s: want 90%%", path)
		}
	}
}
