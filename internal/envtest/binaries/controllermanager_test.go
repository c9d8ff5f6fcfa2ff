package binaries

import (
	"path/filepath"
	"strings"
	"testing"
)

func startFakeManager(t *testing.T, script string, options ControllerManagerOptions) *ControllerManager {
	t.Helper()
	emptyHome(t)
	install(t, filepath.Join(cachePrefix(), "bin"), ControllerManagerProgram, script)
	manager, err := StartControllerManager("some-kubeconfig", options)
	if err != nil {
		t.Fatal(err)
	}
	return manager
}

func TestControllerManagerThatEndsEarlyShowsItsOutput(t *testing.T) {
	manager := startFakeManager(t, `echo "$@"; exit 3`, ControllerManagerOptions{
		Controllers: []string{"job", "ttl"},
		Flags:       map[string]string{"secure-port": "10257"},
	})
	<-manager.exited
	err := manager.Stop()
	if err == nil || manager.Err() == nil {
		t.Fatalf("Stop = %v and Err = %v, want errors", err, manager.Err())
	}
	for _, want := range []string{"exit status 3", "--controllers=job,ttl", "--kubeconfig=some-kubeconfig", "--secure-port=0"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q:\n%v", want, err)
		}
	}
}

func TestStoppingTheControllerManagerIsNoFailure(t *testing.T) {
	manager := startFakeManager(t, "exec sleep 600", ControllerManagerOptions{})
	for range 2 {
		if err := manager.Stop(); err != nil {
			t.Error(err)
		}
	}
}

func TestControllerManagerNeedsAKubeconfig(t *testing.T) {
	emptyHome(t)
	_, err := StartControllerManager("", ControllerManagerOptions{})
	if err == nil || !strings.Contains(err.Error(), "kubeconfig") {
		t.Errorf("got %v, want an error about the kubeconfig", err)
	}
}
