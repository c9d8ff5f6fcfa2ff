package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// rootBuilder builds a sandbox's root file system on a tmpfs, out of bind mounts of the host's files.
type rootBuilder struct {
	path string
	// rebuilt holds the host's folders in which a mount point must be created. Bind-mounting such a folder would make it read-only. So the
	// sandbox gets a new, writable folder at that path, with each of the host folder's entries bind-mounted into it.
	rebuilt map[string]bool
	hidden  []string
}

// changeRoot moves this process into the file system that the spec describes.
func changeRoot(folder string, spec Spec) error {
	r := rootBuilder{path: filepath.Join(folder, "root"), rebuilt: map[string]bool{}}
	for _, path := range spec.Hidden {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && resolved != "/" {
			r.hidden = append(r.hidden, resolved)
		}
	}
	slices.Sort(r.hidden)
	mounts := slices.Clone(spec.Mounts)
	for i, mount := range mounts {
		mounts[i].Target = r.prepareTarget(mount.Target)
	}
	slices.SortStableFunc(mounts, func(a, b Mount) int { return cmp.Compare(len(a.Target), len(b.Target)) })

	err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), r.mountTmpfs("/"))
	if err != nil {
		return err
	}
	// The new root is inside the sandbox's folder, which is itself bind-mounted into the root. Make the root unbindable, so that
	// it does not appear inside itself.
	if err := errors.Join(unix.Mount("", r.path, "", unix.MS_UNBINDABLE, ""), r.bindEntries("/")); err != nil {
		return err
	}
	for _, path := range r.hidden {
		if err := r.mountTmpfs(path); err != nil {
			return fmt.Errorf("hiding %s: %w", path, err)
		}
	}
	for _, mount := range mounts {
		if err := r.bind(mount); err != nil {
			return fmt.Errorf("mounting %s: %w", mount.Target, err)
		}
	}
	// Mount a /proc that shows only the sandbox's processes. The kernel refuses if kubesettle itself runs in a container that masks
	// parts of /proc. The sandbox then keeps the host's /proc.
	_ = unix.Mount("proc", filepath.Join(r.path, "proc"), "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	if err := errors.Join(unix.Chdir(r.path), unix.PivotRoot(".", ".")); err != nil {
		return err
	}
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil || spec.Dir == "" {
		return err
	}
	return os.MkdirAll(spec.Dir, 0o755)
}

// prepareTarget returns a mount's target path with its symlinks resolved. If the target does not exist, it must be created in a folder that
// would normally be read-only. prepareTarget then adds the parent folders to r.rebuilt, so that the sandbox gets writable copies.
func (r *rootBuilder) prepareTarget(target string) string {
	existing, missing := "/", strings.Split(strings.Trim(filepath.Clean(target), "/"), "/")
	for ; len(missing) > 0; missing = missing[1:] {
		if r.hides(existing) {
			break
		}
		next, err := filepath.EvalSymlinks(filepath.Join(existing, missing[0]))
		if err != nil {
			for folder := existing; folder != "/"; folder = filepath.Dir(folder) {
				r.rebuilt[folder] = true
			}
			break
		}
		existing = next
	}
	return filepath.Join(existing, filepath.Join(missing...))
}

func (r *rootBuilder) hides(path string) bool {
	return slices.ContainsFunc(r.hidden, func(folder string) bool { return Within(path, folder) })
}

func (r *rootBuilder) mountTmpfs(path string) error {
	if err := os.MkdirAll(filepath.Join(r.path, path), 0o755); err != nil {
		return err
	}
	return unix.Mount("tmpfs", filepath.Join(r.path, path), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
}

// bindEntries makes each entry of a host folder visible in the new root.
func (r *rootBuilder) bindEntries(folder string) error {
	entries, _ := os.ReadDir(folder) // an unreadable folder appears empty in the sandbox
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch link, err := os.Readlink(path); {
		case err == nil:
			if _, dangling := os.Stat(path); dangling == nil {
				_ = os.Symlink(link, filepath.Join(r.path, path))
			}
		case r.hides(path):
		case r.rebuilt[path]:
			if err := errors.Join(os.Mkdir(filepath.Join(r.path, path), 0o755), r.bindEntries(path)); err != nil {
				return err
			}
		default:
			_ = r.bind(Mount{Source: path, Target: path, Writable: path == "/proc"}) // an entry that cannot be mounted is left out
		}
	}
	return nil
}

func (r *rootBuilder) bind(mount Mount) error {
	source, err := os.Stat(mount.Source)
	if err != nil {
		return err
	}
	target := filepath.Join(r.path, mount.Target)
	if _, err := os.Stat(target); err != nil && source.IsDir() {
		_ = os.MkdirAll(target, 0o755) // if this fails, the Mount below reports the error
	} else if err != nil {
		_ = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
	}
	if err := unix.Mount(mount.Source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil || mount.Writable {
		return err
	}
	err = unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if errors.Is(err, unix.ENOSYS) { // kernels before 5.12 lack mount_setattr, so the mount stays writable
		return nil
	}
	return err
}
