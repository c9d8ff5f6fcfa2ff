package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func configMapNamed(name string) string { return strings.Replace(header, "name: a", "name: "+name, 1) }

func TestLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, text := range map[string]string{
		"app/a.yaml":                configMapNamed("a"),
		"app/b.JSON":                secondJSON,
		"app/empty.yml":             "",
		"app/README.md":             "# {{ not yaml",
		"app/._a.yaml":              "\x00\x05",
		"app/Chart.yaml":            "apiVersion: v2\nname: app\n",
		"app/ops.yaml":              "- {op: add, path: /a, value: 1}\n",
		"all/in/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: ./patch.yaml}]\n",
		"all/in/a.yaml":             configMapNamed("a"),
		"all/in/patch.yaml":         configMapNamed("patch"),
		"app/below/c.yaml":          configMapNamed("c"),
		"crd/kustomization.yaml":    "kind: Kustomization\nresources: []\n",
		"crd/bases/d.yaml":          configMapNamed("d"),
		"crd/patches/d.yaml":        configMapNamed("fragment"),
		"faulty/e.yaml":             "apiVersion: v1\nmetadata: {name: e}\n",
		"docs/README.md":            "",
	} {
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o644))
	}
	for paths, want := range map[string]string{
		"":                      "",
		"app":                   "a b",
		"crd":                   "d",
		"app/b.JSON ./app/ crd": "b a d",
		"app/empty.yml crd":     "d",
		"app/empty.yml":         "app/empty.yml: found no Kubernetes objects",
		"app docs":              "docs: found no Kubernetes objects in its .yaml, .yml, .json files",
		"faulty":                "faulty/e.yaml:1: the object has no kind",
		"app/Chart.yaml":        "app/Chart.yaml:1: the object has no kind",
		"all":                   "a",
		"crd/base":              "crd/base: no such file or directory; did you mean crd/bases?",
	} {
		documents, err := Load(strings.Fields(paths)...)
		var got []string
		for _, document := range documents {
			got = append(got, document.Object.GetName())
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("Load(%s) gave %q, want %q", paths, got, want)
		}
	}
}

func TestAnEditedFileIsReadAfresh(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f.yaml")
	for _, name := range []string{"a", "b"} {
		must(t, os.WriteFile(path, []byte(configMapNamed(name)), 0o644))
		documents, err := Load(path)
		must(t, err)
		if got := documents[0].Object.GetName(); got != name {
			t.Errorf("got %s, want %s", got, name)
		}
	}
}
