package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// PortInUse is the error text that a binary prints when another process already listens on its port.
const PortInUse = "address already in use"

// startFailure is a common reason for a binary to fail at start-up: lower-case substrings of the error, and advice for the user.
type startFailure struct {
	substrings []string
	remedy     string
}

var startFailures = []startFailure{
	{[]string{"serviceaccount/namespace", "unable to find leader election namespace", "namespace not found for current environment"},
		"turn leader election off, or tell the binary its namespace by its own flag or variable (give it {{namespace}}): " +
			"the service-account namespace file needs user namespaces"},
	{[]string{"unable to load in-cluster configuration", "serviceaccount/token", "serviceaccount/ca.crt", "service host/port is not set"},
		"have the binary read a kubeconfig, by its own flag or variable (give it {{kubeconfig}}): the in-cluster configuration needs user namespaces"},
	{[]string{PortInUse},
		"give the binary free ports, as in --metrics-bind-address=127.0.0.1:{{port}} --health-probe-bind-address=127.0.0.1:{{port}}"},
	{[]string{"tls.crt: no such file", "tls.key: no such file"},
		"point the binary at the generated tls.crt and tls.key, as in --webhook-cert-path={{cert-dir}}, or turn its webhooks off (often ENABLE_WEBHOOKS=false)"},
	{[]string{"no running candidate serves"},
		"route webhooks to the binary: name its webhook port, or give it {{webhook-port}} to listen on"},
	{[]string{"no matches for kind", "if kind is a crd", "doesn't have a resource type", "unable to retrieve the complete list of server apis"},
		"load the CRD of that kind, or use the platform stand-in=KIND.VERSION.GROUP"},
	{[]string{"flag provided but not defined", "unknown flag", "unrecognized arguments"},
		"correct the binary's own arguments"},
	{[]string{"no such file or directory", "read-only file system"},
		"mount that file for the binary, as PATH:/TARGET: it has no image, and sees neither your home nor your /tmp"},
	{[]string{"must be set", "environment variable", "env var", "unbound variable", "parameter not set"},
		"set that variable for the binary, which gets none of yours, or load the Deployment that sets it"},
}

// startFailureIn looks for a common start-up error in a line of the binary's output. It returns the index of the first match in
// startFailures, or -1.
func startFailureIn(line string) int {
	line = strings.ToLower(line)
	return slices.IndexFunc(startFailures, func(f startFailure) bool {
		return slices.ContainsFunc(f.substrings, func(substring string) bool { return strings.Contains(line, substring) })
	})
}

// missingFile matches how the standard libraries of Go, Python, Node.js and Java say that a file or program is not there.
var missingFile = regexp.MustCompile(strings.Join([]string{
	`\b(?:open|stat|lstat|readlink|chdir|mkdir|fork/exec) (\S+): (?:no such file or directory|read-only file system)`,
	`exec: "([^"]+)": executable file not found`,
	`(?i:no such file or directory)(?::|, \w+) '([^']+)'`,
	`(\S+) \(No such file or directory\)`,
	`NoSuchFileException: (\S+)`,
}, "|"))

// missingFileIn returns the file that an error says is missing, or "".
func missingFileIn(message string) string {
	if groups := missingFile.FindStringSubmatch(message); groups != nil {
		return cmp.Or(groups[1:]...)
	}
	return ""
}

func whyNotRunnable(name string, err error) string {
	info, statErr := os.Stat(name)
	exists := statErr == nil
	switch {
	case exists && info.IsDir():
		return "it is a folder; name the built binary"
	case exists && (errors.Is(err, exec.ErrNotFound) || errors.Is(err, exec.ErrDot)):
		return "it is not on the PATH; did you mean ./" + name + "?"
	case errors.Is(err, exec.ErrNotFound):
		return "it is not on the PATH"
	case exists && errors.Is(err, fs.ErrNotExist):
		return "its interpreter is missing; check its #! line, which must not end in CRLF"
	case errors.Is(err, fs.ErrNotExist):
		return "there is no such file"
	case errors.Is(err, fs.ErrPermission):
		return "it is not executable; try chmod +x"
	case errors.Is(err, syscall.ENOEXEC):
		return "it is built for another system, or is a script with no #! line"
	}
	return err.Error()
}

func checkDir(dir string) error {
	if info, err := os.Stat(dir); dir != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("its working directory, %s, is not a folder", dir)
	}
	return nil
}
