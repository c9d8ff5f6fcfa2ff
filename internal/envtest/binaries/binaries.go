// Package binaries runs the real Kubernetes control plane that the simulator is compared
// with: kube-apiserver, etcd and kube-controller-manager, on loopback.
//
// It does not use controller-runtime's envtest, whose import would register the
// flag -kubeconfig in every program that imports the harness.
package binaries

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Version is the Kubernetes release that the simulator is compared with.
const Version = "1.34.3"

// Program is the file name of a control plane binary.
type Program string

// The programs that Find can locate.
const (
	APIServerProgram         Program = "kube-apiserver"
	EtcdProgram              Program = "etcd"
	ControllerManagerProgram Program = "kube-controller-manager"
	KubectlProgram           Program = "kubectl"
)

// errNotInstalled is wrapped by the error for a program that cannot be found.
var errNotInstalled = errors.New("not installed")

const assetsVariable = "KUBEBUILDER_ASSETS"

// Find returns the path of a program. If KUBEBUILDER_ASSETS is set, Find looks only in that folder. Otherwise it looks in kubesettle's
// cache, and then among setup-envtest's downloads.
func Find(program Program) (string, error) {
	folders := searchFolders()
	for _, folder := range folders {
		if path, err := exec.LookPath(filepath.Join(folder, string(program))); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w (looked in %s)\n%s",
		program, errNotInstalled, strings.Join(folders, ", "), installAdvice(program))
}

func searchFolders() []string {
	if folder := os.Getenv(assetsVariable); folder != "" {
		if absolute, err := filepath.Abs(folder); err == nil {
			folder = absolute
		}
		return []string{folder}
	}
	return append([]string{filepath.Join(cachePrefix(), "bin")}, setupEnvtestFolders()...)
}

// cachePrefix returns the folder in the user's cache where kubesettle expects the control plane. installAdvice tells users to install it
// there.
func cachePrefix() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = "."
	}
	return filepath.Join(cache, "kubesettle", "kubernetes-"+Version)
}

// setupEnvtestStore is where setup-envtest keeps its downloads.
func setupEnvtestStore() string {
	home, _ := os.UserHomeDir() // without a home folder, no download is found
	switch runtime.GOOS {
	case "darwin":
		return filepath.Join(home, "Library", "Application Support", "io.kubebuilder.envtest", "k8s")
	case "windows":
		return filepath.Join(os.Getenv("LocalAppData"), "kubebuilder-envtest", "k8s")
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "kubebuilder-envtest", "k8s")
}

// setupEnvtestFolders lists setup-envtest's downloads for this OS and architecture. Those with the same
// minor release as Version come first, and otherwise the newest come first.
func setupEnvtestFolders() []string {
	store := setupEnvtestStore()
	entries, _ := os.ReadDir(store) // a missing store holds nothing
	platform := "-" + runtime.GOOS + "-" + runtime.GOARCH
	var releases []*version.Version
	for _, entry := range entries {
		name, ours := strings.CutSuffix(entry.Name(), platform)
		if release, err := version.ParseSemantic(name); ours && err == nil {
			releases = append(releases, release)
		}
	}
	slices.SortFunc(releases, byPreference)
	folders := make([]string, len(releases))
	for i, release := range releases {
		folders[i] = filepath.Join(store, release.String()+platform)
	}
	return folders
}

func byPreference(a, b *version.Version) int {
	minor := version.MustParse(Version).Minor()
	aFirst := a.GreaterThan(b)
	if (a.Minor() == minor) != (b.Minor() == minor) {
		aFirst = a.Minor() == minor
	}
	if aFirst {
		return -1
	}
	return 1
}

func installAdvice(program Program) string {
	conda := fmt.Sprintf("  micromamba create -y -p %q -c conda-forge kubernetes-server=%s kubernetes-client=%[2]s etcd",
		cachePrefix(), Version)
	if os.Getenv(assetsVariable) != "" {
		conda += "\n  unset " + assetsVariable
	}
	if program == ControllerManagerProgram {
		return "setup-envtest does not ship it. Install it with micromamba:\n" + conda
	}
	release := version.MustParse(Version)
	setup := fmt.Sprintf(`  export %s="$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@latest use -p path %d.%d.x)"`,
		assetsVariable, release.Major(), release.Minor())
	return "Install it with setup-envtest:\n" + setup + "\nor with micromamba, which adds kube-controller-manager:\n" + conda
}
