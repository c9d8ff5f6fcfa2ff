package process

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/run/sandbox"
)

// installationEntries are the files and folders that interpreters and version managers keep beside their bin folder. They stay
// visible in the sandbox.
var installationEntries = []string{"lib", "lib64", "libexec", "pyvenv.cfg", "versions", "version", "pyenv.d", "conf", "installs"}

// hiddenFolders returns the folders that a binary must not see, since they hold credentials, sockets such as
// ssh-agent's, and other runs' files.
func hiddenFolders() []string {
	hidden := []string{"/tmp", "/var/tmp", "/run", "/var/run", "/dev/shm", os.TempDir(), os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		hidden = append(hidden, account.HomeDir)
	}
	return slices.DeleteFunc(hidden, func(folder string) bool { return !filepath.IsAbs(folder) || folder == "/" })
}

// visibleFiles returns mounts for the files that a binary needs, so that it sees them even inside a folder that the sandbox hides, such as
// $HOME. The binary needs its working directory, the files that the user has named, and the software on PATH and similar variables.
func visibleFiles(hidden []string, dir string, named, variables []string) (mounts []sandbox.Mount) {
	for _, folder := range hidden {
		hidden = append(hidden, resolveSymlinks(folder))
	}
	show := func(path string, writable bool) {
		if _, err := os.Stat(path); err != nil {
			return
		}
		for _, path := range []string{filepath.Clean(path), resolveSymlinks(path)} {
			holdsHidden := slices.ContainsFunc(hidden, func(folder string) bool { return sandbox.Within(folder, path) })
			isHidden := slices.ContainsFunc(hidden, func(folder string) bool { return sandbox.Within(path, folder) })
			isShown := slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return sandbox.Within(path, m.Target) })
			if !holdsHidden && !isShown && (isHidden || writable) {
				mounts = append(mounts, sandbox.Mount{Source: path, Target: path, Writable: writable})
			}
		}
	}
	show(dir, true)
	for _, word := range named {
		_, value, _ := strings.Cut(word, "=")
		for _, path := range []string{word, value} {
			if filepath.IsAbs(path) {
				show(path, false)
			} else if path != "" {
				show(filepath.Join(dir, path), false)
			}
		}
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		for _, path := range slices.DeleteFunc(filepath.SplitList(value), func(path string) bool { return !filepath.IsAbs(path) }) {
			show(path, false)
			for _, sibling := range installationEntries {
				if name == "PATH" && !slices.Contains(hidden, filepath.Dir(path)) {
					show(filepath.Join(filepath.Dir(path), sibling), false)
				}
			}
		}
	}
	return mounts
}

func resolveSymlinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// parseMount parses an entry of Options.Mounts: a host PATH, or PATH:/TARGET to show it at another path.
func parseMount(text string) (sandbox.Mount, error) {
	source, target := text, ""
	if at := strings.LastIndex(text, ":/"); at > 1 { // do not split a Windows path such as C:/data
		source, target = text[:at], filepath.Clean(text[at+1:])
	}
	source, err := filepath.Abs(source)
	if _, missing := os.Stat(source); err != nil || missing != nil || text == "" {
		return sandbox.Mount{}, fmt.Errorf("cannot mount %q: there is no such file or folder; write PATH, or PATH:/TARGET", text)
	}
	if target == "" {
		target = source
	}
	if target == "/" {
		return sandbox.Mount{}, fmt.Errorf("cannot mount %q over the whole root; name the folders below it", text)
	}
	return sandbox.Mount{Source: source, Target: target, Writable: true}, nil
}
