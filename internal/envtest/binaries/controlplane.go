package binaries

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	loopback = "127.0.0.1"
	// startTimeout is generous: a start takes a few seconds on an idle machine, and far longer on a busy one.
	startTimeout = 3 * time.Minute
	// startAttempts is how often a start is tried, since another program may take a port after it was found free.
	startAttempts = 3
)

// Options configure a ControlPlane. Every field works at its zero value.
type Options struct {
	// Flags set kube-apiserver's flags, named without the leading dashes.
	Flags map[string]string
}

// ControlPlane is a running kube-apiserver with its own etcd. ServiceAccount
// admission is on, as in any real cluster, and no controller runs.
type ControlPlane struct {
	// Config connects as an administrator.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string

	folder    string
	processes []*process
	reaper    *reaper
}

// Start starts a new, empty control plane. It never uses an existing cluster,
// whatever USE_EXISTING_CLUSTER says. The caller must Stop it.
func Start(options Options) (*ControlPlane, error) {
	for attempt := 1; ; attempt++ {
		folder, err := os.MkdirTemp("", "kubesettle-control-plane-")
		if err != nil {
			return nil, fmt.Errorf("make a folder for the control plane: %w", err)
		}
		plane := &ControlPlane{folder: folder, Kubeconfig: filepath.Join(folder, "kubeconfig"), reaper: startReaper(folder)}
		if err = plane.start(options); err == nil {
			return plane, nil
		}
		_ = plane.Stop() // its error would only repeat why the start failed
		if attempt == startAttempts || !strings.Contains(err.Error(), "address already in use") {
			return nil, err
		}
	}
}

func (c *ControlPlane) certificateFile() string { return filepath.Join(c.folder, "tls.crt") }
func (c *ControlPlane) keyFile() string         { return filepath.Join(c.folder, "tls.key") }

func (c *ControlPlane) start(options Options) error {
	if _, err := Find(APIServerProgram); err != nil {
		return err
	}
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd, peers, server := "http://"+loopback+":"+ports[0], "http://"+loopback+":"+ports[1], "https://"+loopback+":"+ports[2]+"/"
	if err := c.writeCredentials(server); err != nil {
		return fmt.Errorf("write the control plane's credentials: %w", err)
	}
	// Turn off etcd's fsync with an environment variable, because an older etcd would reject the equivalent flag.
	const noSync = "ETCD_UNSAFE_NO_FSYNC=true"
	if err := c.addProcess(startProcess(EtcdProgram, asArguments(map[string]string{
		"data-dir": filepath.Join(c.folder, "etcd"), "listen-peer-urls": peers, "listen-client-urls": etcd, "advertise-client-urls": etcd,
	}), noSync)); err != nil {
		return err
	}
	// Wait until etcd listens, or kube-apiserver would back off for seconds before it tries again.
	if err := c.await(EtcdProgram, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", loopback+":"+ports[0])
		if err != nil {
			return err
		}
		return connection.Close()
	}); err != nil {
		return err
	}
	flags := map[string]string{
		"etcd-servers": etcd, "bind-address": loopback, "secure-port": ports[2],
		// Without advertise-address, kube-apiserver would need the machine to have a default route. The address must not be a loopback one.
		// It is only written into Endpoints, so use one from the range reserved for documentation.
		"advertise-address": "192.0.2.1",
		"tls-cert-file":     c.certificateFile(), "tls-private-key-file": c.keyFile(), "client-ca-file": c.certificateFile(),
		"service-account-issuer": server, "service-account-key-file": c.keyFile(), "service-account-signing-key-file": c.keyFile(),
		"authorization-mode": "RBAC", "allow-privileged": "true", "service-cluster-ip-range": "10.0.0.0/24",
	}
	maps.Copy(flags, options.Flags)
	if err := c.addProcess(startProcess(APIServerProgram, asArguments(flags))); err != nil {
		return err
	}
	return c.awaitAPIServer()
}

func (c *ControlPlane) writeCredentials(server string) error {
	certificate, key, err := newCredentials()
	if err != nil {
		return err
	}
	c.Config = &rest.Config{Host: server, QPS: 1000, Burst: 2000, TLSClientConfig: rest.TLSClientConfig{CAData: certificate, CertData: certificate, KeyData: key}}
	const name = "kubesettle-control-plane"
	return errors.Join(os.WriteFile(c.certificateFile(), certificate, 0o600), os.WriteFile(c.keyFile(), key, 0o600),
		clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: certificate}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: certificate, ClientKeyData: key}},
			Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
			CurrentContext: name,
		}, c.Kubeconfig))
}

func freePorts(count int) (ports []string, err error) {
	for range count {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", loopback+":0")
		if err != nil {
			return nil, fmt.Errorf("find a free port on loopback: %w", err)
		}
		defer listener.Close() // Keep each listener open until all ports are chosen, so that they differ.
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

// addProcess adds a process that has started to those that Stop ends. It returns err unchanged.
func (c *ControlPlane) addProcess(started *process, err error) error {
	if err == nil {
		c.processes = append(c.processes, started)
		c.reaper.setPIDs(c.Processes()...)
	}
	return err
}

func (c *ControlPlane) awaitAPIServer() error {
	client, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	return c.await(APIServerProgram, func(ctx context.Context) error {
		if err := client.RESTClient().Get().AbsPath("/healthz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		return client.RESTClient().Get().AbsPath("/api/v1/namespaces/default").Do(ctx).Error()
	})
}

// await waits until a program is ready. It fails at once if any of the control plane's processes has exited.
func (c *ControlPlane) await(program Program, ready func(context.Context) error) error {
	var unready error
	err := wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		for _, p := range c.processes {
			if err := p.Err(); err != nil {
				return false, err
			}
		}
		unready = ready(ctx)
		return unready == nil, nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%s was not ready after %s: %w", program, startTimeout, unready)
	}
	return err
}

// StartControllerManager runs kube-controller-manager against this control plane, with the control plane's CA and ServiceAccount key.
// ControlPlane.Stop also stops this process.
func (c *ControlPlane) StartControllerManager(options ControllerManagerOptions) (*ControllerManager, error) {
	return c.StartControllerManagerAt(c.Kubeconfig, options)
}

// StartControllerManagerAt is like StartControllerManager, but connects with the given kubeconfig, which may name a proxy.
func (c *ControlPlane) StartControllerManagerAt(kubeconfig string, options ControllerManagerOptions) (*ControllerManager, error) {
	flags := map[string]string{"root-ca-file": c.certificateFile(), "service-account-private-key-file": c.keyFile()}
	maps.Copy(flags, options.Flags)
	options.Flags = flags
	manager, err := startControllerManager(kubeconfig, c.folder, options)
	if err != nil {
		return nil, err
	}
	return manager, c.addProcess(manager.process, nil)
}

// Processes returns the ids of the programs that are running.
func (c *ControlPlane) Processes() (pids []int) {
	for _, p := range c.processes {
		if p.running() {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

// Stop ends every process and removes every file.
func (c *ControlPlane) Stop() error {
	defer c.reaper.stop()
	var errs []error
	for _, p := range slices.Backward(c.processes) {
		errs = append(errs, p.stop())
	}
	return errors.Join(append(errs, os.RemoveAll(c.folder))...)
}
