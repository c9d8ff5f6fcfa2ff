package binaries

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// emptyHome points the home and cache folders at an empty one, so that Find sees none of the developer's installed programs.
func emptyHome(t *testing.T) {
	t.Helper()
	home := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "LocalAppData"} {
		t.Setenv(variable, home)
	}
	t.Setenv(assetsVariable, "")
}

func install(t *testing.T, folder string, program Program, script string) string {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("the stand-in programs are shell scripts")
	}
	path := filepath.Join(folder, string(program))
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFindPrefersEachPlaceToTheOnesBefore(t *testing.T) {
	emptyHome(t)
	store, err := envtest.SetupEnvtestDefaultBinaryAssetsDirectory()
	if err != nil {
		t.Fatal(err)
	}
	platform := "-" + runtime.GOOS + "-" + runtime.GOARCH
	install(t, filepath.Join(store, Version+"-plan9-mips"), EtcdProgram, "")
	assets := t.TempDir()
	for _, folder := range []string{
		filepath.Join(store, "1.9.0"+platform),
		filepath.Join(store, "1.36.0"+platform),
		filepath.Join(store, "1.34.0"+platform),
		filepath.Join(cachePrefix(), "bin"),
		assets,
	} {
		if folder == assets {
			t.Setenv(assetsVariable, assets)
		}
		want := install(t, folder, EtcdProgram, "")
		if got, err := Find(EtcdProgram); got != want {
			t.Errorf("Find = %q, %v; want %q", got, err, want)
		}
	}
}

func TestMissingProgramSaysHowToInstall(t *testing.T) {
	emptyHome(t)
	_, err := Start(Options{})
	if !errors.Is(err, errNotInstalled) {
		t.Fatalf("Start = %v, want errNotInstalled", err)
	}
	for _, want := range []string{"kube-apiserver", "setup-envtest", "micromamba", "conda-forge", cachePrefix()} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q:\n%v", want, err)
		}
	}
}

func TestAssetsVariableIsNeverBypassed(t *testing.T) {
	emptyHome(t)
	install(t, filepath.Join(cachePrefix(), "bin"), EtcdProgram, "")
	t.Setenv(assetsVariable, t.TempDir())
	if path, err := Find(EtcdProgram); !errors.Is(err, errNotInstalled) {
		t.Errorf("Find = %q, %v; want errNotInstalled", path, err)
	}
}
