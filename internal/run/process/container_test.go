package process

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestABinaryGetsItsContainersArguments(t *testing.T) {
	for _, c := range []struct{ command, args, own, want string }{
		{"", "--a=$(MODE) --b=$$(MODE)", "", "--a=fast --b=$(MODE)"},
		{"/other controller", "--a", "", "controller --a"},
		{"/tini -- /bin/manager run", "--a", "", "run --a"},
		{"/operator manager", "--a", "", "manager --a"},
		{"/tini manager", "--a", "", "--a"},
		{"/tini --", "/other --a", "", "--a"},
		{"/bin/sh -c", "start", "", ""},
		{"/manager", "--a", "--mine", "--mine"},
		{"/manager", "--a", "first {{args}} last", "first --a last"},
	} {
		env := containerEnv{pod: &pod{container: &corev1.Container{Command: strings.Fields(c.command), Args: strings.Fields(c.args)}}, values: map[string]string{"MODE": "fast"}}
		if got := strings.Join(withArguments(strings.Fields(c.own), env.arguments("manager")), " "); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestOnlyWhatIsNamedShowsOfAHome(t *testing.T) {
	home := resolveSymlinks(t.TempDir())
	for _, folder := range []string{".aws", "project", "named", "bin", "lib", ".tool/bin", ".tool/lib", ".tool/credentials"} {
		if err := os.MkdirAll(filepath.Join(home, folder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	path := "PATH=" + filepath.Join(home, "bin") + string(filepath.ListSeparator) + filepath.Join(home, ".tool/bin")
	for dir, want := range map[string][]string{
		filepath.Join(home, "project"): {"project", "named", "bin", ".tool/bin", ".tool/lib"},
		home:                           {"named", "bin", ".tool/bin", ".tool/lib"},
	} {
		var got []string
		for _, mount := range visibleFiles([]string{home}, dir, []string{"--config=" + filepath.Join(home, "named"), home, ".."}, []string{path}) {
			got = append(got, filepath.ToSlash(mount.Target[len(home)+1:]))
		}
		if !slices.Equal(got, want) {
			t.Errorf("from %s it sees %q, want %q", dir, got, want)
		}
	}
}
