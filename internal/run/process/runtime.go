package process

import (
	"bufio"
	"debug/buildinfo"
	"debug/elf"
	"go/version"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/run/sandbox"
)

// interpreters matches the interpreters that can run in virtual time, because they time their waits by the monotonic clock. Python
// has done so since 3.11.
var interpreters = regexp.MustCompile(`^(java|node|python3\.(1[1-9]|[2-9]\d))$`)

// runtimeOf says how a program waits for its timers, which decides whether it can run in virtual time.
func runtimeOf(path string) sandbox.Runtime {
	// To run a program in virtual time, kubesettle must find out when its next timer is due. Since Go 1.14, the Go runtime waits for that
	// timer in an epoll call, whose time-out can be read from outside the process.
	if build, err := buildinfo.ReadFile(path); err == nil {
		if release, _, _ := strings.Cut(build.GoVersion, " "); !version.IsValid(release) || version.Compare(release, "go1.14") >= 0 {
			return sandbox.Go
		}
	}
	if file, err := elf.Open(path); err == nil {
		defer file.Close()
		if libraries, _ := file.ImportedLibraries(); slices.Contains(libraries, "libc.so.6") && interpreters.MatchString(filepath.Base(resolveSymlinks(path))) {
			return sandbox.Glibc
		}
	}
	return sandbox.RealClock
}

// interpreterOf returns the command in a script's #! line, or nil. For "#!/usr/bin/env X" it returns X itself, since
// env would exec X, and a process loses its virtual clock when it calls exec.
func interpreterOf(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	first, _, _ := bufio.NewReaderSize(file, 256).ReadLine()
	line, isScript := strings.CutPrefix(string(first), "#!")
	words := strings.Fields(line)
	if len(words) == 2 && filepath.Base(words[0]) == "env" {
		words[1], _ = exec.LookPath(words[1]) // if it is not found, the path is empty and the script runs on the real clock
		words = words[1:]
	}
	if !isScript || len(words) == 0 || len(words) > 2 {
		return nil
	}
	return words
}
