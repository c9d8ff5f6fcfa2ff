package casefile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// Users commit saved cases, so this version 1 file must stay readable. Written back, it must differ only in its version.
const versionOne = header + `version: 1
found: fight on Deployment shop/web
case:
  platform:
  - pull-secrets=regcred
  objects:
  - object: App shop/web-2
    copyOf: App shop/web
    patch:
      spec:
        args:
        - "on"
        - "010"
        - ""
        cpu: "1e3"
        image: null
        labels: {}
        ratio: 0.5
        replicas: 2
  steps:
  - do: patch
    object: App shop/web
    patch:
      spec:
        paused: true
  - do: delete
    object: App shop/web
    propagation: Foreground
  - do: create
    object: App shop/web
  - do: restart
  faults:
    cacheLag: 1.5s
    conflicts: 2
  seed: 7
`

var versionOneCase = Case{
	Platform: []string{"pull-secrets=regcred"},
	Objects: []Object{{Object: "App shop/web-2", CopyOf: "App shop/web", Patch: map[string]any{"spec": map[string]any{
		"args": []any{"on", "010", ""}, "cpu": "1e3", "image": nil, "labels": map[string]any{}, "ratio": 0.5, "replicas": int64(2),
	}}}},
	Steps: []Step{
		{Do: Patch, Object: "App shop/web", Patch: map[string]any{"spec": map[string]any{"paused": true}}},
		{Do: Delete, Object: "App shop/web", Propagation: "Foreground"}, {Do: Create, Object: "App shop/web"}, {Do: Restart},
	},
	Faults: Faults{CacheLag: Duration(1500 * time.Millisecond), Conflicts: 2},
	Seed:   new(uint64(7)),
}

func TestVersionOneStillOpens(t *testing.T) {
	c, err := Decode("f.yaml", []byte(versionOne))
	if diff := cmp.Diff(versionOneCase, c); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestSaveAndLoad(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new")
	if cases, err := Load(folder); cases != nil || err != nil {
		t.Fatalf("a missing folder gives %v, %v", cases, err)
	}
	var path string
	for range 2 { // save the same case twice, as two shards of a search might
		var err error
		if path, err = Save(folder, "fight-Deployment", "fight on Deployment shop/web", versionOneCase); err != nil {
			t.Fatal(err)
		}
	}
	data, _ := os.ReadFile(path)
	if diff := cmp.Diff(strings.Replace(versionOne, "version: 1", "version: 2", 1), string(data)); diff != "" {
		t.Error(diff)
	}
	if err := os.WriteFile(filepath.Join(folder, "README.md"), []byte("no case"), 0o666); err != nil {
		t.Fatal(err)
	}
	cases, err := Load(folder)
	if diff := cmp.Diff([]Saved{{versionOneCase, path}}, cases); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

const fileStart = "version: 1\ncase:\n  "

var badFiles = map[string]string{
	"":                                     "one YAML document",
	"kind: Pod":                            "not a saved case",
	"version: 1":                           "not a saved case",
	"version: '2'":                         "f.yaml:1: version must be a whole number",
	"version: 3\nother: 1":                 "upgrade kubesettle",
	fileStart + "plattfurm: [eks]":         `f.yaml:3`,
	fileStart + "faults: {cacheLag: soon}": "soon",
	fileStart + "faults: {conflicts: -1}":  "negative",
	fileStart + "objects: [{object: web}]": "Kind namespace/name",
	fileStart + "objects: [{object: A b}, {object: A b}]":               "listed twice",
	fileStart + "steps: [{do: explode}]":                                "not something to do",
	fileStart + "steps: [{do: patch, object: A b}]":                     "neither without",
	fileStart + "steps: [{do: restart, object: A b}]":                   "has no object",
	fileStart + "steps: [{do: delete, object: A b, propagation: Fast}]": "Foreground",
}

func TestBadFiles(t *testing.T) {
	for content, want := range badFiles {
		if _, err := Decode("f.yaml", []byte(content)); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "f.yaml") {
			t.Errorf("%q: got %v, want the file's name and %q", content, err, want)
		}
	}
}

func TestDiffIsTheInverseOfMerge(t *testing.T) {
	contents := []map[string]any{
		{}, {"a": map[string]any{}}, {"a": map[string]any{"b": int64(0), "c": ""}}, {"a": []any{}}, {"a": []any{"x"}, "b": false},
	}
	for _, from := range contents {
		for _, to := range contents {
			if diff := cmp.Diff(to, Merge(from, Diff(from, to))); diff != "" {
				t.Errorf("from %v: %s", from, diff)
			}
		}
	}
}

// Any file that decodes must encode to a file that decodes to the same case.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(versionOne))
	f.Add([]byte(fileStart + `objects: [{object: A b, patch: {"<<": " a\nb\n", "y": "\n", 1: ~, "=": ["1_0", "0o7", "2001-01-01", "\t\n"]}}]`))
	for content := range badFiles {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Decode("f.yaml", data)
		if err != nil {
			return
		}
		again, err := Decode("f.yaml", Encode("", c))
		if err != nil || again.String() != c.String() || again.Line() != c.Line() {
			t.Errorf("wrote:\n%s\nand read:\n%s\n%v", c, again, err)
		}
	})
}
