package gotest

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/files/input"
	"github.com/kubesettle/kubesettle/internal/judge/explain"
	"github.com/kubesettle/kubesettle/reports"
)

// Locate gives each finding a file and line inside the user's project, which GitHub code scanning needs. For a finding that points
// elsewhere, as into a library, it uses the first location in the project that the sources callback offers for the finding's object. The
// callback's paths may be absolute, or relative to the working directory.
func Locate(result *reports.Result, sources func(reports.Object) []reports.Site) {
	if len(result.Findings)+len(result.Warnings) == 0 {
		return
	}
	base := input.Resolve(cmp.Or(explain.ModuleRoot(), "."))
	repository := cmp.Or(repositoryOf(base), base)
	if root, err := filepath.Rel(repository, base); err == nil && root != "." {
		result.Root = filepath.ToSlash(root)
	}
	// inProject returns a file's path relative to the module's root, or "" if the file is not in the repository.
	inProject := func(path string) string {
		path = input.Resolve(path)
		inside, _ := filepath.Rel(repository, path)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !filepath.IsLocal(inside) {
			return ""
		}
		relative, _ := filepath.Rel(base, path)
		return filepath.ToSlash(relative)
	}
	result.Findings, result.Warnings = slices.Clone(result.Findings), slices.Clone(result.Warnings)
	for _, findings := range [][]reports.Finding{result.Findings, result.Warnings} {
		for i, f := range findings {
			if !filepath.IsAbs(f.Site.File) && inProject(filepath.Join(base, f.Site.File)) != "" {
				continue
			}
			for _, source := range append([]reports.Site{f.Site}, sources(f.Object)...) {
				if file := inProject(source.File); file != "" {
					findings[i].Source = reports.Site{File: file, Line: max(source.Line, 1)}
					break
				}
			}
		}
	}
}

func repositoryOf(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir
		} else if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// testLines returns the lines of _test.go files on the current stack, as fallback locations for a finding.
func testLines(reports.Object) (lines []reports.Site) {
	var counters [64]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(2, counters[:])])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if strings.HasSuffix(frame.File, "_test.go") {
			// Add the file twice: by its full path, and by its base name. Under -trimpath the full path does
			// not exist, but the base name does, since go test runs in the package's folder.
			lines = append(lines, reports.Site{File: frame.File, Line: frame.Line}, reports.Site{File: filepath.Base(frame.File), Line: frame.Line})
		}
	}
	return lines
}
