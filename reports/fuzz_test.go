package reports

import (
	"os"
	"path/filepath"
	"testing"
)

// Whatever loads as a result or a baseline must render in every format, and load again.
func FuzzRead(f *testing.F) {
	f.Add([]byte(render(f, growthResult(), JSON)))
	f.Add([]byte(render(f, &Suite{Results: []*Result{convergedResult(), unmetResult()}}, JSON)))
	f.Add([]byte(`{"version": 1, "verdict": "diverged", "findings": [{"type": "futile", "cycle": [{}]}], "timeline": [{"id": -1}]}`))
	f.Add([]byte(`{"version": 1, "findings": []}`))
	path := filepath.Join(f.TempDir(), "input.json")
	f.Fuzz(func(t *testing.T, data []byte) {
		must(t, os.WriteFile(path, data, 0o600))
		if baseline, err := LoadBaseline(path); err == nil && baseline == nil {
			t.Fatal("neither a baseline nor an error")
		}
		suite, err := Load(path)
		if err != nil {
			return
		}
		for format := range renderers {
			render(t, suite, format)
		}
		if _, err := decodeReport([]byte(render(t, suite, JSON))); err != nil {
			t.Fatalf("its own JSON does not load: %v", err)
		}
	})
}
