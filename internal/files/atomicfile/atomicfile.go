// Package atomicfile writes files atomically, so that a reader never sees a partly written file.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Write replaces the file at path with data, creating its folder if needed. On failure the old file is untouched.
//
// Like os.WriteFile, it uses perm only for a new file, follows a symbolic link, and writes directly to a device or pipe.
func Write(path string, data []byte, perm fs.FileMode) error {
	if err := write(path, data, perm); err != nil {
		// Keep only the errno. The full error names the temporary file, which would confuse the user.
		var errno syscall.Errno
		if errors.As(err, &errno) {
			err = errno
		}
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func write(path string, data []byte, perm fs.FileMode) error {
	old, err := os.Stat(path)
	if err != nil {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		return replace(path, data, perm)
	}
	if !old.Mode().IsRegular() {
		return os.WriteFile(path, data, perm)
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	if err := replace(target, data, old.Mode().Perm()); err != nil {
		return err
	}
	return os.Chmod(target, old.Mode().Perm()) // the umask may have removed some of the old file's permissions
}

// replace writes data to a temporary file, and renames that to path. The temporary file is in the same folder, because a rename is atomic
// only within one file system.
func replace(path string, data []byte, perm fs.FileMode) error {
	temporary := filepath.Join(filepath.Dir(path), "."+rand.Text()+".tmp")
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary) // if this fails too, err is still the more useful error
	}
	return err
}
