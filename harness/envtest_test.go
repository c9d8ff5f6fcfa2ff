package harness_test

import (
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
)

func TestEnvtestSaysHowToInstallItsPrograms(t *testing.T) {
	assets, temporary := t.TempDir(), t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	t.Setenv("KUBESETTLE_BACKEND", "")
	t.Setenv("TMPDIR", temporary)
	idle := operator("widgets", func(widgetReconcile) error { return nil })
	_, err := harness.Run(t.Context(), harness.Scenario{
		Backend: harness.Envtest, Objects: []client.Object{widget("a")}, Candidates: []harness.Candidate{idle},
	})
	for _, want := range []string{"kube-apiserver is not installed", assets, "setup-envtest", "micromamba"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("%s was left behind", left[0].Name())
	}
}
