package manifest

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// checkAnyInput checks what must hold for Read on any text. An error must name the file, and each object that is returned must come
// back unchanged when it is encoded and read again.
func checkAnyInput(t *testing.T, text string) {
	t.Helper()
	documents, err := Read("f.yaml", strings.NewReader(text))
	if err != nil && !strings.HasPrefix(err.Error(), "f.yaml:") {
		t.Fatalf("%q: the error does not name the file: %v", text, err)
	}
	for _, document := range documents {
		data, err := kjson.Marshal(document.Object.Object)
		must(t, err)
		again, err := Read("f.yaml", strings.NewReader(string(data)))
		if diff := cmp.Diff(contents([]Document{document}), contents(again)); diff != "" {
			t.Fatalf("%q: %v\n%s", text, err, diff)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range slices.Sorted(maps.Keys(equivalentFiles)) {
		f.Add(equivalentFiles[name])
	}
	for _, fault := range invalidFiles {
		f.Add(fault.text)
	}
	f.Fuzz(checkAnyInput)
}

func TestMangledFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	syntax := []string{"\n", "---\n", " ", "&a ", "*a", "<<: ", "[", "]", "{", "}", ": ", "- ", "? ", `"`, "'", "~", "!!binary ", "\u2028", "#", "1e400", "List", "|", ",", `\`}
	for _, name := range slices.Sorted(maps.Keys(equivalentFiles)) {
		for range 200 {
			text := equivalentFiles[name]
			for range 1 + random.IntN(3) {
				from := random.IntN(len(text))
				text = text[:from] + syntax[random.IntN(len(syntax))] + text[min(len(text), from+random.IntN(6)):]
			}
			checkAnyInput(t, text)
		}
	}
}
