// Package input reads the files and folders that users name.
package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns up to limit bytes of text as UTF-8. UTF-16 with a byte-order mark, as
// PowerShell writes redirected output, is converted. Errors begin with name.
func Read(name string, r io.Reader, limit int64) ([]byte, error) {
	limited := &io.LimitedReader{R: r, N: limit + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	switch {
	case limited.N == 0:
		return nil, tooLarge(name, limit)
	case err != nil:
		return nil, Error(name, err)
	}
	return text, nil
}

// ReadFile reads up to limit bytes of text from the file at path, as [Read] does.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Error(path, err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return nil, tooLarge(path, limit)
	}
	return Read(path, file, limit)
}

func tooLarge(name string, limit int64) error {
	return fmt.Errorf("%s: larger than the limit of %d MiB: split it into several files", name, limit>>20)
}

// Error prefixes err with the file's name, and drops the name of the system call.
func Error(name string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// List returns the files in dir that have one of the extensions, in upper or lower case. It also searches each subfolder for which
// enter returns true. It follows symbolic links, reads each folder once, and skips hidden files such as editors' backups.
func List(dir string, extensions []string, enter func(folder string) bool) ([]string, error) {
	l := lister{extensions: extensions, enter: enter, seen: map[string]bool{}}
	err := l.list(dir)
	return l.paths, err
}

type lister struct {
	extensions []string
	enter      func(folder string) bool
	seen       map[string]bool
	paths      []string
}

func (l *lister) list(dir string) error {
	resolved := Resolve(dir)
	if l.seen[resolved] {
		return nil
	}
	l.seen[resolved] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return Error(dir, err)
	}
	for _, entry := range entries {
		path, extension := filepath.Join(dir, entry.Name()), strings.ToLower(filepath.Ext(entry.Name()))
		hidden := strings.HasPrefix(entry.Name(), ".")
		wanted := !hidden && slices.Contains(l.extensions, extension)
		switch info, err := os.Stat(path); {
		case err != nil && (wanted || extension == "" && l.enter(path)):
			return Error(path, err) // report a broken link, since it may have led to a file that the user wants
		case err != nil:
		case info.IsDir() && l.enter(path):
			if err := l.list(path); err != nil {
				return err
			}
		case wanted && info.Mode().IsRegular():
			l.paths = append(l.paths, path)
		}
	}
	return nil
}

// Resolve makes a path absolute and resolves its symbolic links. If the end of the path does not exist, that part is kept as it is.
func Resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	} else if dir := filepath.Dir(path); len(dir) < len(path) {
		return filepath.Join(Resolve(dir), filepath.Base(path))
	}
	if filepath.IsAbs(path) {
		return path
	}
	// filepath.Abs would misread ".." in a working directory that was reached through a link.
	workingDir, _ := os.Getwd()
	workingDir, _ = filepath.EvalSymlinks(workingDir)
	return filepath.Join(workingDir, path)
}
