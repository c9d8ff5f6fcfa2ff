package harness

import (
	"errors"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/run/process"
	"github.com/kubesettle/kubesettle/internal/run/stub"
)

var (
	errOnlyProcess = errors.New("WithProcessOptions is an option of Process")
	errNoAnswer    = errors.New("Answer is for candidates in this process; give a Process its ProcessOptions.Stubs") //nolint:staticcheck // a function's name
)

// Process returns a candidate that runs an operator binary, in any language. The binary gets the environment that its Pod
// would have, and none of your credentials or network. Of your environment variables it gets only the locale and those
// that locate installed software, such as PATH. On Linux, a program in Go, Java, Node.js or Python runs in virtual time;
// any other makes the whole run use the real clock. Every process that the binary starts ends with the run. If the binary
// fails, the run's error has the last lines of its output.
//
// Its arguments and variables may hold these placeholders:
//
//	{{args}}          its container's arguments, which it gets anyway if it has no others
//	{{port}}          a free port; every {{port:NAME}} of one name is the same
//	{{webhook-port}}  a free port, to which its webhook calls are sent
//	{{cert-dir}}      a folder with tls.crt, tls.key and ca.crt
//	{{kubeconfig}}    its kubeconfig
//	{{namespace}}     its namespace
func Process(name string, argv []string, options ...CandidateOption) (c Candidate) {
	o := applyOptions(options)
	var given ProcessOptions
	if o.process != nil {
		given = *o.process
	}
	c.program, c.err = process.Program(name, argv, process.Options(given))
	c.program.Account, c.stubs = o.account, slices.Clone(given.Stubs)
	switch {
	case len(o.watches) > 0:
		c.err = errOnlyWatches
	case len(o.answers) > 0:
		c.err = errNoAnswer
	case len(o.manager) > 0:
		c.err = errNoManager
	}
	return c
}

// ProcessOptions describe the environment in which a [Process] runs. Every field is optional.
type ProcessOptions struct {
	// Env holds environment variables as NAME=value. Each overrides the Deployment's variable of that name.
	Env []string
	// Dir is the process's working directory.
	Dir string
	// Namespace is the namespace in the process's kubeconfig. The default is the Deployment's, or else "default".
	Namespace string
	// Deployment names the scenario's Deployment that would run the binary on a real cluster. The process
	// gets the arguments, variables and volumes of the named Container, or else of the first container.
	Deployment types.NamespacedName
	Container  string
	// WebhookPort is the port at which the process serves webhooks over TLS. The default is the
	// target port of the webhooks' Service, or else 9443.
	WebhookPort int
	// Mounts are files and folders that the process may use, each as PATH or PATH:/TARGET.
	Mounts []string
	// AllowNetwork names the real addresses that the process may reach, each as HOST:PORT, where *
	// stands for any text.
	AllowNetwork []string
	// Stubs stand in for the services that the process calls, other than the API server.
	Stubs []Stub
	// Log gets the process's output a line at a time, with the values of Secrets hidden.
	Log io.Writer
}

// Stub fakes something that an operator depends on, in one of three ways. It answers calls to an Address, with fixed
// Replies or a helper Command; it answers a pods/exec command (Exec); or it puts Labels on running Pods.
type Stub = stub.Stub

// Reply is a [Stub]'s answer to an HTTP request.
type Reply = stub.Reply

// WithProcessOptions sets the environment in which a [Process] runs.
func WithProcessOptions(options ProcessOptions) CandidateOption {
	if options.Deployment.Name != "" && options.Deployment.Namespace == "" {
		options.Deployment.Namespace = "default"
	}
	return func(o *candidateOptions) { o.process = &options }
}
