package manifest

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeFiles(t *testing.T, files map[string]string) {
	t.Helper()
	for path, text := range files {
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o644))
	}
}

func TestAKustomizationIsBuiltAndFollowsEdits(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, map[string]string{
		"base/kustomization.yml":  "resources: [a.yaml]\n",
		"base/unlisted.yaml":      configMapNamed("unlisted"),
		"prod/kustomization.yaml": "resources: [../base]\nnamespace: shop\nnamePrefix: prod-\ncommonAnnotations: {docs: 'https://example.com'}\n",
	})
	for _, name := range []string{"a", "b"} {
		writeFiles(t, map[string]string{"base/a.yaml": configMapNamed(name)})
		documents, err := Load("prod", "prod/kustomization.yaml")
		must(t, err)
		if d := documents[0]; len(documents) != 1 || d.Object.GetNamespace() != "shop" || d.Object.GetName() != "prod-"+name || d.Source != filepath.FromSlash("prod/kustomization.yaml:1") {
			t.Errorf("got %+v", documents)
		}
	}
}

func TestAKustomizationFetchesAndRunsNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Error("it fetched", r.URL) }))
	defer server.Close()
	const remote = "this entry is remote"
	for text, want := range map[string]string{
		"resources:\n- URL/a.yaml":                                             "kustomization.yaml:2: " + remote,
		"Components: ['URL/repo.git//base?ref=v1']":                            remote,
		"resources: [base]":                                                    filepath.FromSlash("base/kustomization.yaml:1: ") + remote,
		"patches: [{path: URL/patch.yaml}]":                                    remote,
		"configMapGenerator: [{name: a, files: [key=URL/file]}]":               remote,
		"transformers: [patcher.yaml]":                                         "patcher.yaml:4: " + remote,
		"transformers: ['{apiVersion: builtin, kind: X, path: \"URL/a\"}']":    remote,
		"generators: [plugin.yaml]":                                            "plugins disabled",
		"helmCharts: [{name: a}]":                                              "--enable-helm",
		"resources: [missing.yaml]":                                            "kustomize cannot build it",
		"resources: []\nnamespace: a\n\tnamePrefix: b":                         "kustomization.yaml:3: invalid YAML",
		"apiVersion: kustomize.config.k8s.io/v1beta1\nresources: []\nbogus: 1": "bogus",
	} {
		t.Chdir(t.TempDir())
		writeFiles(t, map[string]string{
			"kustomization.yaml":      strings.ReplaceAll(text, "URL", server.URL),
			"base/kustomization.yaml": "resources: [" + server.URL + "/a.yaml]",
			"patcher.yaml":            "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: a}\npath: " + server.URL,
			"plugin.yaml":             "apiVersion: example.com/v1\nkind: Generator\nmetadata: {name: a}\n",
		})
		if _, err := Load("."); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	for _, address := range []string{"github.com/org/repo/config", "git@example.com:org/repo", "git::https://example.com/repo", "ssh://example.com/repo"} {
		if !remoteAddress.MatchString(address) {
			t.Errorf("%s is not taken for remote", address)
		}
	}
}
