package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// testPrograms are the programs that the tests run. Each is this test binary, with the program's name as its first argument.
var testPrograms = map[string]func(args []string){
	"sleep": func([]string) {
		for range 3 {
			time.Sleep(time.Hour)
			fmt.Println(time.Now().UTC().Format("2006 15h"))
		}
	},
	"spin": func([]string) {
		for start := time.Now(); time.Since(start) < time.Millisecond; {
		}
		fmt.Println(time.Now().UnixNano() != time.Now().UnixNano()) //nolint:staticcheck // two readings must differ
	},
	"dial": func(addresses []string) {
		for _, address := range addresses {
			network, address, _ := strings.Cut(address, " ")
			if connection, err := net.Dial(network, address); err != nil {
				fmt.Println("refused")
			} else {
				_, _ = io.Copy(os.Stdout, connection)
			}
		}
	},
	// This program plays kubesettle itself: it starts a sandbox, and waits for the test to kill it.
	"host": func(args []string) {
		group := must(NewGroup(Features{Namespaces: args[0] == "true"}, nil))
		s := must(group.Create())
		must(0, s.Start(shellSpec(`setsid sleep "$0" & sleep "$0" & echo "$1"; wait`, args[1], s.Folder()), func(output io.Reader) { _, _ = io.Copy(os.Stdout, output) }))
		select {}
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && testPrograms[os.Args[1]] != nil {
		testPrograms[os.Args[1]](os.Args[2:])
		return
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testBinarySpec(args ...string) Spec {
	return Spec{Path: must(os.Executable()), Args: append([]string{"self"}, args...)}
}

func shellSpec(script string, args ...string) Spec {
	return Spec{Path: "/bin/sh", Args: append([]string{"sh", "-c", script}, args...), Env: []string{"PATH=/usr/bin:/bin"}}
}

// withAndWithoutNamespaces runs a test twice, with and without Linux namespaces. It skips a variant that this system cannot run.
func withAndWithoutNamespaces(t *testing.T, needs func(Features) bool, test func(*testing.T, Features)) {
	for _, namespaces := range []bool{true, false} {
		t.Run(fmt.Sprint("namespaces=", namespaces), func(t *testing.T) {
			features := Probe()
			if !needs(features) || namespaces && !features.Namespaces {
				t.Skipf("this system has only %+v", features)
			}
			features.Namespaces = namespaces
			test(t, features)
		})
	}
}

// runInLockStep runs a program in virtual time, and returns what it printed. Whenever the program is idle, the clock jumps to the program's
// next timer or beyond. The minimum jump grows to a minute, so that frequent timers do not slow the test.
func runInLockStep(features Features, prepare func(*Sandbox) Spec) string {
	group := must(NewGroup(features, func() {}))
	defer group.Close()
	s, printed := must(group.Create()), new(bytes.Buffer)
	spec := prepare(s)
	spec.Runtime = cmp.Or(spec.Runtime, Go)
	must(0, s.Start(spec, func(output io.Reader) { _, _ = io.Copy(printed, output) }))
	for start := time.Now(); ; {
		for synctest.Wait(); group.Exchange(); synctest.Wait() {
		}
		due, _ := group.Due()
		if isClosed(s.Exited()) || due.IsZero() {
			must(0, errors.Join(s.Close(), s.Err()))
			return printed.String()
		}
		time.Sleep(max(time.Until(due), min(time.Since(start), time.Minute)))
	}
}

func TestADrivenProgramKeepsToTheBubblesClock(t *testing.T) {
	withAndWithoutNamespaces(t, func(f Features) bool { return f.Clock }, func(t *testing.T, features Features) {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			got := runInLockStep(features, func(*Sandbox) Spec { return testBinarySpec("sleep") })
			if want := "2000 01h\n2000 02h\n2000 03h\n"; got != want || time.Since(start).Truncate(10*time.Minute) != 3*time.Hour {
				t.Errorf("after %s it has printed:\n%s", time.Since(start), got)
			}
			if got := runInLockStep(features, func(*Sandbox) Spec { return testBinarySpec("spin") }); got != "true\n" {
				t.Errorf("a program that spins on the clock printed %q", got)
			}
		})
	})
}

func TestOtherRuntimesKeepToTheBubblesClock(t *testing.T) {
	for _, c := range []struct{ command, file, source string }{
		{"/usr/bin/python3", "wait.py", `import asyncio, select, threading, time
for wait in time.sleep, threading.Event().wait, lambda s: asyncio.run(asyncio.sleep(s)), lambda s: select.select([], [], [], s):
    wait(3600); print(time.gmtime().tm_hour)`},
		{"node", "wait.js", `(async () => { for (let i = 0; i < 4; i++) { await new Promise(r => setTimeout(r, 3600e3)); console.log(new Date().getUTCHours()) } })()`},
		{"java", "Wait.java", `class Wait { public static void main(String[] a) throws Exception { for (int i = 0; i < 4; i++) {
			if (i % 2 == 0) Thread.sleep(3600_000); else new java.util.concurrent.Semaphore(0).tryAcquire(1, java.util.concurrent.TimeUnit.HOURS);
			System.out.println(System.currentTimeMillis() / 3600_000 % 24); } } }`},
	} {
		t.Run(c.file, func(t *testing.T) {
			path, err := exec.LookPath(c.command)
			if err != nil || !Probe().Clock {
				t.Skip("this system cannot run it:", err)
			}
			source := filepath.Join(t.TempDir(), c.file)
			must(0, os.WriteFile(source, []byte(c.source), 0o600))
			features := Probe()
			synctest.Test(t, func(t *testing.T) {
				if got := runInLockStep(features, func(*Sandbox) Spec { return Spec{Path: path, Args: []string{path, source}, Runtime: Glibc} }); got != "1\n2\n3\n4\n" {
					t.Errorf("it printed:\n%s", got)
				}
			})
		})
	}
}

func TestTheClockIsDrivenWhereverItCanBe(t *testing.T) {
	traceable := exec.Command("/bin/true")
	traceable.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if runtime.GOARCH != "amd64" || traceable.Start() != nil {
		t.Skip("this system drives no clock")
	}
	_, _ = traceable.Process.Kill(), traceable.Wait()
	if !Probe().Clock {
		t.Error("the probe failed, which would skip the other tests")
	}
}

func greet(listener net.Listener, words string) {
	for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
		fmt.Fprintln(connection, words)
		connection.Close()
	}
}

func TestAProgramReachesOnlyWhatItIsRoutedTo(t *testing.T) {
	withAndWithoutNamespaces(t, func(f Features) bool { return f.Clock && f.InterceptsConnects }, func(t *testing.T, features Features) {
		outside, agent := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("unix", filepath.Join(t.TempDir(), "agent")))
		for _, listener := range []net.Listener{outside, agent} {
			defer listener.Close()
			go greet(listener, "outside")
		}
		synctest.Test(t, func(t *testing.T) {
			var asked []string
			got := runInLockStep(features, func(s *Sandbox) Spec {
				standIn := must(s.Listen())
				go greet(standIn, "stand-in")
				spec := testBinarySpec("dial", "tcp "+outside.Addr().String(), "unix "+agent.Addr().String(), "tcp 127.9.9.9:5432")
				spec.Hidden = []string{filepath.Dir(agent.Addr().String())}
				spec.Route = func(network string, to netip.AddrPort) uint16 {
					if asked = append(asked, network+" "+to.String()); to.Port() == 5432 {
						return standIn.Addr().(*net.TCPAddr).AddrPort().Port()
					}
					return 0
				}
				return spec
			})
			if want := []string{"tcp " + outside.Addr().String(), "tcp 127.9.9.9:5432"}; got != "refused\nrefused\nstand-in\n" || !slices.Equal(asked, want) {
				t.Errorf("it asked for %q, and printed:\n%s", asked, got)
			}
		})
	})
}

func TestAProgramSeesItsMountsAndChangesNothingElse(t *testing.T) {
	if !Probe().Namespaces {
		t.Skip("this system allows no namespaces")
	}
	hidden, visible, volume := t.TempDir(), t.TempDir(), t.TempDir()
	for _, folder := range []string{hidden, visible, volume} {
		must(0, os.WriteFile(filepath.Join(folder, "file"), []byte(filepath.Base(folder)+"\n"), 0o600))
	}
	group := must(NewGroup(Probe(), nil))
	defer group.Close()
	s, printed := must(group.Create()), new(bytes.Buffer)
	spec := shellSpec(`exec 2>&-; cat "$0/file" "$1/file" /etc/kubesettle-test/new/file; echo changed >"$1/file"; uname -n`, hidden, visible)
	spec.Hostname, spec.Hidden, spec.Mounts = "manager-0", []string{hidden}, []Mount{{Source: volume, Target: "/etc/kubesettle-test/new"}}
	must(0, s.Start(spec, func(output io.Reader) { _, _ = io.Copy(printed, output) }))
	<-s.AllExited()
	must(0, s.Close())
	if kept := string(must(os.ReadFile(filepath.Join(visible, "file")))); printed.String() != "002\n003\nmanager-0\n" || kept != "002\n" {
		t.Errorf("the host's file holds %q, and it printed:\n%s", kept, printed)
	}
	if _, err := os.Stat("/etc/kubesettle-test"); err == nil {
		t.Error("a mount point was made on the host")
	}
}

func TestNothingOutlivesAKilledRun(t *testing.T) {
	withAndWithoutNamespaces(t, func(Features) bool { return true }, func(t *testing.T, features Features) {
		seconds := fmt.Sprint("600.", time.Now().UnixNano())
		sleepers := func() (count int) {
			for _, path := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
				if command, _ := os.ReadFile(path); string(command) == "sleep\x00"+seconds+"\x00" {
					count++
				}
			}
			return count
		}
		host := exec.Command(must(os.Executable()), "host", fmt.Sprint(features.Namespaces), seconds)
		output := must(host.StdoutPipe())
		must(0, host.Start())
		folder := strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n')))
		eventually(t, "both children run", func() bool { return sleepers() == 2 })
		_, _ = host.Process.Kill(), host.Wait()
		eventually(t, "its processes and its folder are gone", func() bool {
			_, err := os.Stat(folder)
			return sleepers() == 0 && err != nil
		})
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true that", what)
		}
	}
}
