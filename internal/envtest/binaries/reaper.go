package binaries

import (
	"io"
	"os/exec"
	"strconv"
)

// reaperScript reads lines of process IDs until its input closes, which happens at the latest when kubesettle dies. It then kills
// the processes on the last line, and removes the folder $0.
const reaperScript = `trap '' INT HUP TERM
while read -r line; do pids=$line; done
[ -z "$pids" ] || { kill -KILL $pids; sleep 1; }
rm -rf "$0"`

// reaper is a shell process that kills the control plane and removes its files if the test binary is killed, times out or panics.
// It is nil on a system with no shell, and then its methods do nothing.
type reaper struct {
	command *exec.Cmd
	input   io.WriteCloser
}

func startReaper(folder string) *reaper {
	command := exec.Command("/bin/sh", "-c", reaperScript, folder)
	input, err := command.StdinPipe()
	if err != nil || command.Start() != nil {
		return nil
	}
	return &reaper{command, input}
}

// setPIDs replaces the list of processes that the reaper will kill.
func (r *reaper) setPIDs(pids ...int) {
	if r == nil {
		return
	}
	var line []byte
	for _, pid := range pids {
		if pid > 0 {
			line = append(strconv.AppendInt(line, int64(pid), 10), ' ')
		}
	}
	_, _ = r.input.Write(append(line, '\n')) // An error is harmless: Stop ends the processes itself.
}

func (r *reaper) stop() {
	if r != nil {
		r.setPIDs()
		r.input.Close()
		_ = r.command.Wait()
	}
}
