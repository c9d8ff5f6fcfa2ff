package project

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheManagerIsToldFromOtherCommands(t *testing.T) {
	const manager, tool = "ctrl.NewManager(config, options)", "fmt.Println()"
	for want, commands := range map[string]map[string]string{
		"./cmd/shop":         {"shop": manager, "upgrade-operator": tool},
		"./cmd/shop-manager": {"shop-manager": tool, "doc-gen": tool},
		"./cmd/a-operator":   {"a-operator": manager, "webhook": manager},
		"":                   {"a-operator": manager, "b-operator": manager},
	} {
		p := Project{t.TempDir()}
		for name, source := range commands {
			folder := filepath.Join(p.Root, "cmd", name)
			if os.MkdirAll(folder, 0o700) != nil || os.WriteFile(filepath.Join(folder, "main.go"), []byte(source), 0o600) != nil {
				t.Fatal("cannot write in", folder)
			}
		}
		if got, err := p.MainPackage(); got != want || (err != nil) != (want == "") {
			t.Errorf("of %v it takes %q, with the error %v; want %q", commands, got, err, want)
		}
	}
}
