// Package project finds the parts of a kubebuilder or operator-sdk project, and builds its manager.
package project

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/files/input"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

// Project is an operator's source tree. Root, and the paths that Manifests and Samples return, are relative to the working directory.
type Project struct{ Root string }

// Find returns the project that the working directory is in, or nil.
func Find() *Project {
	p := &Project{"."}
	for range strings.Count(input.Resolve("."), string(filepath.Separator)) + 1 {
		if p.firstExisting("PROJECT", "config/default", "config/crd", "deploy/crds") != "" && p.firstExisting("PROJECT", "go.mod") != "" {
			return p
		}
		if p.firstExisting("go.mod", ".git") != "" {
			break
		}
		p.Root = filepath.Join(p.Root, "..")
	}
	return nil
}

// firstExisting joins each path to the project's root, and returns the first that exists, or "".
func (p *Project) firstExisting(paths ...string) string {
	for _, path := range paths {
		path = filepath.Join(p.Root, filepath.FromSlash(path))
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Name returns the name of the project's folder.
func (p *Project) Name() string { return filepath.Base(input.Resolve(p.Root)) }

// Manifests returns the paths of the manifests that install the operator: what "make deploy" applies, and the CRDs.
func (p *Project) Manifests() (paths []string, err error) {
	var documents []manifest.Document
	install := p.firstExisting("config/default")
	if install == "" && p.firstExisting("config/crd") == "" {
		install = p.firstExisting("deploy")
	}
	if install != "" {
		if documents, err = manifest.Load(install); err != nil {
			return nil, fmt.Errorf("%w\nif files are missing, run make manifests; or name the manifests with -f", err)
		}
		paths = append(paths, install)
	}
	if crds := p.firstExisting("config/crd/bases", "config/crd", "deploy/crds"); crds != "" && !slices.ContainsFunc(documents, IsCRD) {
		paths = append(paths, crds)
	}
	return paths, nil
}

// IsCRD reports whether a document is a CustomResourceDefinition.
func IsCRD(d manifest.Document) bool { return d.Object.GetKind() == "CustomResourceDefinition" }

// Samples returns the config/samples folder. The kustomization there is often out of date, so if the folder does not load, Samples
// returns its YAML files instead.
func (p *Project) Samples() []string {
	folder := p.firstExisting("config/samples")
	if folder == "" {
		return nil
	}
	if _, err := manifest.Load(folder); err == nil {
		return []string{folder}
	}
	files, _ := input.List(folder, []string{".yaml", ".yml"}, func(string) bool { return false })
	return slices.DeleteFunc(files, func(path string) bool { return strings.HasPrefix(filepath.Base(path), "kustomization.") })
}

// MainPackage returns the path of the manager's main package relative to the project's root, such as "./cmd".
func (p *Project) MainPackage() (string, error) {
	main := p.firstExisting("cmd/main.go", "main.go", "cmd/manager/main.go", "cmd/operator/main.go", "cmd/controller/main.go")
	others, _ := filepath.Glob(filepath.Join(p.Root, "cmd", "*", "main.go"))
	for _, isManager := range []func(string) bool{callsNewManager, hasManagerLikeFolder} {
		if likely := slices.DeleteFunc(slices.Clone(others), func(path string) bool { return !isManager(path) }); len(likely) > 0 {
			others = likely
		}
	}
	if main == "" && len(others) == 1 {
		main = others[0]
	}
	if main == "" {
		return "", errors.New("cannot tell which Go program is this project's manager; put the operator's command after --, and its manifests after -f")
	}
	folder, err := filepath.Rel(p.Root, filepath.Dir(main))
	return strings.TrimSuffix("./"+filepath.ToSlash(folder), "/."), err
}

func callsNewManager(main string) bool {
	source, _ := os.ReadFile(main) // an unreadable file would not build either
	return strings.Contains(string(source), ".NewManager(")
}

func hasManagerLikeFolder(main string) bool {
	return slices.ContainsFunc([]string{"manager", "operator", "controller"}, func(word string) bool {
		return strings.HasSuffix(filepath.Dir(main), word)
	})
}

// Build compiles the main package. The binary is kept in the user's cache folder, so that go build has little to do on the next run.
func (p *Project) Build(ctx context.Context, main string) (binary string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is nowhere to build the manager: %w", err)
	}
	sum := sha256.Sum256([]byte(input.Resolve(p.Root)))
	binary = filepath.Join(cache, "kubesettle", "managers", fmt.Sprintf("%s-%x", p.Name(), sum[:4]), "manager")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, main)
	build.Dir = p.Root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build %s failed: %w\n%s", main, err, strings.TrimSpace(string(output)))
	}
	return binary, nil
}
