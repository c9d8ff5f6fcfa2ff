package process

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/run/sandbox"
	"github.com/kubesettle/kubesettle/internal/sim/serve"
)

const (
	ownerOnlyFolder = 0o700
	ownerOnlyFile   = 0o600
)

// inheritedVariables are the only environment variables that a binary inherits from the user. They locate installed software and
// set the locale.
var inheritedVariables = []string{
	"PATH", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "JAVA_HOME", "DOTNET_ROOT", "PYTHONPATH", "VIRTUAL_ENV", "PYENV_ROOT", "NODE_PATH",
	"SystemRoot", "ComSpec", "PATHEXT",
}

// sandboxFolders is the path of a temporary folder that is made each time a binary starts. It holds the binary's HOME and /tmp.
type sandboxFolders string

func (f sandboxFolders) home() string       { return filepath.Join(string(f), "home") }
func (f sandboxFolders) temporary() string  { return filepath.Join(string(f), "tmp") }
func (f sandboxFolders) kubeconfig() string { return filepath.Join(f.home(), ".kube", "config") }

// baseSandboxSpec describes how to run a program in a sandbox that hides the user's private folders, such as $HOME. The program still sees
// its working directory, installed software, and the files that args or env name.
func baseSandboxSpec(box *sandbox.Sandbox, features sandbox.Features, path, dir string, args, env []string) (sandbox.Spec, error) {
	f := sandboxFolders(box.Folder())
	program := sandbox.Spec{Path: path, Args: args, Dir: dir, Hostname: "kubesettle", Hidden: hiddenFolders()}
	for _, name := range inheritedVariables {
		if value, set := os.LookupEnv(name); set {
			program.Env = append(program.Env, name+"="+value)
		}
	}
	// An interpreter such as bin/python needs the rest of its installation, such as lib/, even if its folder is not on the PATH.
	software := slices.Clone(program.Env)
	for _, executable := range append(interpreterOf(path), path) {
		for _, folder := range []string{filepath.Dir(executable), filepath.Dir(resolveSymlinks(executable))} {
			if filepath.Base(folder) == "bin" {
				software = append(software, "PATH="+folder)
			}
		}
	}
	program.Mounts = visibleFiles(program.Hidden, dir, slices.Concat([]string{path}, args[1:], env), software)
	temporary := f.temporary()
	if features.Namespaces {
		temporary = "/tmp"
	}
	program.Env = append(program.Env, "HOME="+f.home(), "USERPROFILE="+f.home(), "TMPDIR="+temporary, "TMP="+temporary, "TEMP="+temporary)
	return program, errors.Join(os.MkdirAll(f.home(), ownerOnlyFolder), os.MkdirAll(f.temporary(), ownerOnlyFolder))
}

// prepareContainer works out the arguments, variables and mounts that the kubelet would give the container, and writes its files.
func (c *binaryProcess) prepareContainer(server *serve.Server) (program sandbox.Spec, mounted *volumes, err error) {
	f, config := sandboxFolders(c.sandbox.Folder()), server.Config()
	env := containerEnv{reader: c.host.Reader, pod: c.pod}
	env.resolve()
	for _, missing := range env.missing {
		c.host.Remark(fmt.Sprintf("%s runs without %s, which the cluster lacks", c.name, missing))
	}
	if mounted, err = newVolumes(c, config); err != nil {
		return program, nil, fmt.Errorf("preparing its volumes: %w", err)
	}
	values := &placeholders{kubeconfig: f.kubeconfig(), certDir: mounted.servingCertDir(), namespace: c.namespace(), webhookPort: c.WebhookPort}
	userArgs, userEnv := values.expand(c.argv[1:]), values.expand(c.Env)
	c.webhooks = newWebhooks(c, uint16(values.webhookPort))

	program, err = baseSandboxSpec(c.sandbox, c.features, c.path, c.Dir, append(c.argv[:1:1], userArgs...), userEnv)
	if err = errors.Join(err, values.err, server.WriteKubeconfig(f.kubeconfig(), c.namespace())); err != nil {
		return program, nil, err
	}
	program.Hostname = c.pod.Name
	program.Args = append(c.argv[:1:1], withArguments(userArgs, mounted.rewriteMountPaths(env.arguments(filepath.Base(c.path))))...)
	if c.inVirtualTime() {
		program.Runtime = c.runtime
		if c.interpreter != nil {
			program.Path, program.Args = c.interpreter[0], slices.Concat(c.interpreter, []string{c.path}, program.Args[1:])
		}
	}
	program.Mounts = slices.Concat(program.Mounts, mounted.mounts, c.mounts)

	// Take the container's variables from its Deployment, except those that could point at a real cluster and those already set here. For
	// example, the container's PATH and HOME name folders in its image, and the binary runs outside that image.
	pod := slices.DeleteFunc(mounted.rewriteMountPaths(env.variables), func(v string) bool { return isClusterAddressVariable(v) || hasVariable(program.Env, v) })
	clusterEnv := []string{"KUBECONFIG=" + f.kubeconfig()}
	if address, err := url.Parse(config.Host); err == nil && c.features.Namespaces {
		host, port, _ := net.SplitHostPort(address.Host)
		clusterEnv = append(clusterEnv, "KUBERNETES_SERVICE_HOST="+host, "KUBERNETES_SERVICE_PORT="+port, "KUBERNETES_SERVICE_PORT_HTTPS="+port)
	}
	// PYTHONUNBUFFERED makes Python log each error when it happens. With GOMAXPROCS=1, a Go binary goes idle sooner and runs are
	// more repeatable.
	defaults := []string{"PYTHONUNBUFFERED=1", "SSL_CERT_DIR=" + mounted.trustedCADir()}
	if program.Runtime == sandbox.Go {
		defaults = append(defaults, "GOMAXPROCS=1")
	}
	program.Env = lastOfEachName(slices.Concat(program.Env, defaults, pod, userEnv, clusterEnv))
	return program, mounted, nil
}

// withArguments returns the arguments to run the binary with: userArgs, or the args of the Deployment's container if userArgs is empty. To
// get both, the user writes "{{args}}" in userArgs where the container's args should go.
func withArguments(userArgs, container []string) []string {
	if len(userArgs) == 0 {
		return container
	}
	if at := slices.Index(userArgs, argsPlaceholder); at >= 0 {
		return slices.Concat(userArgs[:at], container, userArgs[at+1:])
	}
	return userArgs
}

func variableName(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

func hasVariable(env []string, variable string) bool {
	return slices.ContainsFunc(env, func(other string) bool { return variableName(other) == variableName(variable) })
}

func lastOfEachName(env []string) (kept []string) {
	for i, variable := range env {
		if !hasVariable(env[i+1:], variable) {
			kept = append(kept, variable)
		}
	}
	return kept
}

// isClusterAddressVariable reports whether a variable, such as KUBECONFIG, could point a Kubernetes client at a real cluster.
func isClusterAddressVariable(variable string) bool {
	name := variableName(variable)
	return name == "KUBECONFIG" || name == "KUBERNETES_MASTER" ||
		slices.ContainsFunc([]string{"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_PORT", "HELM_KUBE", "KUBE_CONFIG_PATH"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func checkEnv(env []string) error {
	for _, variable := range env {
		switch name, _, hasValue := strings.Cut(variable, "="); {
		case name == "" || !hasValue:
			return fmt.Errorf("the variable %q is not of the form NAME=value", name)
		case isClusterAddressVariable(variable):
			return fmt.Errorf("%s cannot be set, since it could lead the binary to a real cluster; it is given a kubeconfig of its own", name)
		}
	}
	return nil
}
