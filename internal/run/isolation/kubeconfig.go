// Package isolation makes the process safe for runs. It hides the developer's real
// cluster, and resets process-wide state that would break under virtual time.
package isolation

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"

	"k8s.io/client-go/rest"
)

// Refusal is the error that a client built from the default kubeconfig gets during a run.
const Refusal = "kubesettle: the candidate loaded the default kubeconfig, which is blocked during a run so that it cannot reach a real cluster; " +
	"give it mgr.GetConfig() or the *rest.Config that it was started with"

// inertKubeconfig replaces the developer's kubeconfig during a run. It is valid, so that GetConfigOrDie does not end the process,
// but its auth provider refuses every request before anything is dialled.
const (
	authProviderName = "kubesettle-blocks-the-default-kubeconfig"
	inertKubeconfig  = `apiVersion: v1
kind: Config
current-context: inert
contexts: [{name: inert, context: {cluster: inert, user: inert}}]
clusters: [{name: inert, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: inert, user: {auth-provider: {name: ` + authProviderName + `}}}]
`
)

// guard is the state of Guard. It is process-wide, like the environment variables that Guard hides.
var guard struct {
	sync.Mutex
	runs  int
	inert *inertFile
	// saved holds the original values of the hidden environment variables.
	saved map[string]string
}

// Guard hides the developer's kubeconfig and in-cluster environment variables until every caller has called release, so that no operator
// can reach a real cluster. Call it before entering virtual time.
//
// Do not call release after a run that left goroutines behind, since they could still load the kubeconfig.
func Guard() (release func(), err error) {
	if err := prepareProcess(); err != nil {
		return nil, err
	}
	guard.Lock()
	defer guard.Unlock()
	if guard.runs == 0 {
		if guard.inert, err = newInertFile(); err != nil {
			return nil, fmt.Errorf("hiding the default kubeconfig: %w", err)
		}
		guard.saved = map[string]string{}
	}
	hideVariables() // on every call, since a test may have set the variables again
	guard.runs++
	return sync.OnceFunc(func() {
		guard.Lock()
		defer guard.Unlock()
		if guard.runs--; guard.runs == 0 {
			restoreVariables()
		}
	}), nil
}

func hideVariables() {
	for _, name := range []string{"KUBECONFIG", "KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"} {
		if value, set := os.LookupEnv(name); set && value != guard.inert.path {
			guard.saved[name] = value
			if name != "KUBECONFIG" { // KUBECONFIG is overwritten below. If it were ever unset, clients would load ~/.kube/config.
				os.Unsetenv(name)
			}
		}
	}
	os.Setenv("KUBECONFIG", guard.inert.path)
}

func restoreVariables() {
	os.Unsetenv("KUBECONFIG")
	for name, value := range guard.saved {
		os.Setenv(name, value)
	}
	guard.inert.remove()
}

// inertFile is a temporary file that contains inertKubeconfig.
type inertFile struct {
	file *os.File
	path string
}

// newInertFile writes inertKubeconfig to a temporary file. Where the open file can be read through /proc, it is unlinked at once,
// so that even a killed process leaves nothing behind.
func newInertFile() (*inertFile, error) {
	file, err := os.CreateTemp("", "kubesettle-inert-*.kubeconfig")
	if err != nil {
		return nil, err
	}
	inert := &inertFile{file, file.Name()}
	if _, err := file.WriteString(inertKubeconfig); err != nil {
		inert.remove()
		return nil, err
	}
	open := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())
	named, _ := file.Stat()
	if reached, err := os.Stat(open); err == nil && os.SameFile(named, reached) && os.Remove(file.Name()) == nil {
		inert.path = open
	}
	return inert, nil
}

func (f *inertFile) remove() {
	f.file.Close()
	os.Remove(f.file.Name())
}

type refusingProvider struct{}

func (refusingProvider) Login() error { return errors.New(Refusal) }

func (p refusingProvider) WrapTransport(http.RoundTripper) http.RoundTripper { return p }

func (refusingProvider) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New(Refusal)
}

func registerProvider() error {
	return rest.RegisterAuthProviderPlugin(authProviderName, func(string, map[string]string, rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
		return refusingProvider{}, nil
	})
}
