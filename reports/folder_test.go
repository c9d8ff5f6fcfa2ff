package reports

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func TestSaveInParallelAndLoad(t *testing.T) {
	dir := t.TempDir()
	want := &Suite{}
	var savers sync.WaitGroup
	for seed := range uint64(8) {
		result := recreateResult(1)
		result.Name, result.Seed = "../Test/a:b "+strings.Repeat("long", 100), seed
		want.Results = append(want.Results, result)
		savers.Go(func() {
			if err := result.Save(filepath.Join(dir, "shard")); err != nil {
				t.Error(err)
			}
		})
	}
	savers.Wait()
	// Users may write other reports into the same folder. Load must neither fail on them nor count their results twice.
	must(t, want.WriteFile(filepath.Join(dir, "merged.json"), JSON))
	must(t, want.WriteFile(filepath.Join(dir, "sarif.json"), SARIF))
	must(t, want.Baseline().WriteFile(filepath.Join(dir, "baseline.json")))
	for _, path := range []string{dir, filepath.Join(dir, "shard")} {
		got, err := Load(path)
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestSaveSaysWhyItCannot(t *testing.T) {
	file := fileWith(t, "")
	if err := convergedResult().Save(file); err == nil || !strings.Contains(err.Error(), "cannot write "+file) {
		t.Errorf("got %v", err)
	}
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.json")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestLoadReadsJoinedFilesAndUTF16(t *testing.T) {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(render(t, fightResult(), JSON) + render(t, convergedResult(), JSON))
	must(t, err)
	got, err := Load(fileWith(t, text))
	must(t, err)
	if diff := cmp.Diff([]*Result{convergedResult(), fightResult()}, got.Results); diff != "" {
		t.Error(diff)
	}
}

func TestLoadSkipsNoResultInAFolder(t *testing.T) {
	fight := render(t, fightResult(), JSON)
	for name, text := range map[string]string{"BAD.JSON": fight, "slurped.json": "[" + fight + "]", "lines.jsonl": fight, "linked/a.json": fight,
		"wrapped.json": `{"runs": [` + fight + "]}", "mixed.json": "{}" + fight} {
		dir := t.TempDir()
		must(t, convergedResult().Save(dir))
		if err := os.Symlink(t.TempDir(), filepath.Join(dir, "linked")); err != nil {
			t.Skip(err)
		}
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		suite, err := Load(dir)
		if refused := name == "wrapped.json" || name == "mixed.json"; refused && (err == nil || !strings.Contains(err.Error(), name)) || !refused && (err != nil || suite.Verdict() != Diverged) {
			t.Errorf("%s: got %v, %v", name, suite, err)
		}
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	path := fileWith(t, "")
	must(t, os.Truncate(path, maxFileBytes+1))
	_, resultErr := Load(path)
	_, baselineErr := LoadBaseline(path)
	for _, err := range []error{resultErr, baselineErr} {
		if err == nil || !strings.Contains(err.Error(), "f.json: larger than the limit of 256 MiB") {
			t.Errorf("got %v", err)
		}
	}
}

func TestLoadRefusesBadInput(t *testing.T) {
	for text, want := range map[string]string{
		``:                                  "f.json: invalid JSON: the file is empty or cut short",
		`{"version": 1, "verdict`:           "f.json: invalid JSON: the file is empty or cut short",
		"{\n\n<<<<<<<":                      "f.json:3: invalid JSON",
		`[]`:                                "f.json: not a kubesettle result or suite",
		`{"verdict": "converged"}`:          `f.json: not written by kubesettle`,
		`{"version": "1", "verdict": {}}`:   "must be a whole number",
		`{"version": 2, "verdict": {}}`:     "f.json: the format's version is 2, and this kubesettle reads only 1",
		`{"version": 1, "verdict": "fine"}`: `f.json: the verdict is "fine"`,
		`{"version": 1, "verdict": "converged", "seed": "x"}`:                 "f.json: seed cannot be a JSON string",
		`{"version": 1, "verdict": "converged", "results": [null]}`:           "none of them null",
		`{"version": 1, "verdict": "converged", "results": [{"version": 3}]}`: "the format's version is 3",
		`{"version": 1, "verdict": "converged", "results": []}`:               "f.json: found no kubesettle results",
	} {
		path := fileWith(t, text)
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, want)
		}
		if _, err := Load(filepath.Dir(path)); err == nil {
			t.Errorf("a folder with only %s loads", text)
		}
	}
}
