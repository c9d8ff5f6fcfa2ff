package serve

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubesettle/kubesettle/internal/files/atomicfile"
)

const (
	// entryName is the name of the only cluster, user and context in a kubeconfig that this package writes.
	entryName = "kubesettle"
	ownerOnly = 0o600
)

// WriteKubeconfig atomically writes a kubeconfig for the server, readable only by its owner. namespace may be
// empty. An existing file is overwritten only if it is empty or a kubeconfig from kubesettle.
func (s *Server) WriteKubeconfig(path, namespace string) error {
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{entryName: {Server: s.url, CertificateAuthorityData: s.caPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{entryName: {Token: s.token}},
		Contexts:       map[string]*clientcmdapi.Context{entryName: {Cluster: entryName, AuthInfo: entryName, Namespace: namespace}},
		CurrentContext: entryName,
	})
	if err != nil {
		return err
	}
	if err := ClearKubeconfig(path); err != nil {
		return err
	}
	return atomicfile.Write(path, data, ownerOnly)
}

// RemoveKubeconfig removes the kubeconfig that WriteKubeconfig wrote. It leaves
// the file alone if someone has since replaced it or added to it.
func (s *Server) RemoveKubeconfig(path string) error {
	if data, _ := readRegular(path); !bytes.Contains(data, []byte(s.token)) || !isKubesettleKubeconfig(data) {
		return nil
	}
	return os.Remove(path)
}

// ClearKubeconfig removes an empty file or an earlier server's kubeconfig, which a script could mistake for a sign that the new
// server is ready. It returns an error for any other file, which may hold the only credentials for a real cluster.
func ClearKubeconfig(path string) error {
	data, err := readRegular(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot write the kubeconfig: %w", err)
	case len(bytes.TrimSpace(data)) > 0 && !isKubesettleKubeconfig(data):
		return fmt.Errorf("%s exists and holds more than a kubeconfig from kubesettle, so it was left alone: name another file, or remove this one", path)
	}
	return os.Remove(path)
}

func readRegular(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return os.ReadFile(path)
}

func isKubesettleKubeconfig(data []byte) bool {
	config, err := clientcmd.Load(data)
	return err == nil && hasOnlyKubesettleEntry(config.Clusters) && hasOnlyKubesettleEntry(config.AuthInfos) && hasOnlyKubesettleEntry(config.Contexts)
}

func hasOnlyKubesettleEntry[T any](entries map[string]*T) bool {
	return len(entries) == 1 && entries[entryName] != nil
}
