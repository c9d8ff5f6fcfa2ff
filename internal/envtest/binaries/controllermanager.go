package binaries

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
)

// ControllerManagerOptions configure a ControllerManager. Every field works at
// its zero value.
type ControllerManagerOptions struct {
	// Controllers is the --controllers list, such as {"*", "-ttl-controller"}.
	// The default is all but node-lifecycle-controller, which would evict the
	// Pods of Nodes that have no real kubelet.
	Controllers []string
	// Flags set other flags, named without the leading dashes.
	Flags map[string]string
}

// ControllerManager is a running kube-controller-manager. It opens no port.
type ControllerManager struct {
	*process
	folder string
}

// StartControllerManager runs kube-controller-manager against the server that
// a kubeconfig file names. It returns before the controllers have synced, so
// wait for their effects. The caller must Stop it.
func StartControllerManager(kubeconfig string, options ControllerManagerOptions) (*ControllerManager, error) {
	return startControllerManager(kubeconfig, os.TempDir(), options)
}

func startControllerManager(kubeconfig, parent string, options ControllerManagerOptions) (*ControllerManager, error) {
	if kubeconfig == "" {
		// Without a kubeconfig, kube-controller-manager would connect to the real cluster that this process may be running in.
		return nil, errors.New("kube-controller-manager needs the path of a kubeconfig file")
	}
	folder, err := os.MkdirTemp(parent, "kubesettle-controller-manager-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for kube-controller-manager: %w", err)
	}
	started, err := startProcess(ControllerManagerProgram, options.arguments(kubeconfig, folder))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	return &ControllerManager{started, folder}, nil
}

func (o ControllerManagerOptions) arguments(kubeconfig, folder string) []string {
	flags := map[string]string{
		"controllers":    "*,-node-lifecycle-controller",
		"leader-elect":   "false",
		"kube-api-qps":   "500",
		"kube-api-burst": "1000",
		// By default kube-controller-manager creates this folder under /usr/libexec, so give it a temporary one.
		"flex-volume-plugin-dir": folder,
	}
	if len(o.Controllers) > 0 {
		flags["controllers"] = strings.Join(o.Controllers, ",")
	}
	maps.Copy(flags, o.Flags)
	flags["kubeconfig"], flags["secure-port"] = kubeconfig, "0"
	return asArguments(flags)
}

// Stop ends the process, and fails if it had already ended by itself.
func (m *ControllerManager) Stop() error {
	return errors.Join(m.stop(), os.RemoveAll(m.folder))
}
