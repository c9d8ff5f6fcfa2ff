package binaries

import (
	"io"
	"os/exec"
	"strconv"
)

// reaperScript reads lines until its input closes, which happens at the latest
// when this process dies. Each line replaces the list of processes to end.
const reaperScript = `trap '' INT HUP TERM
while read -r line; do pids=$line; done
[ -z "$pids" ] || { kill -KILL $pids; sleep 1; }
rm -rf "$0"`

// reaper is a shell process that cleans up after a test binary that is killed, times out or panics.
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
	_, _ = r.input.Write(append(line, '\n')) // Stop does not rely on the reaper.
}

func (r *reaper) stop() {
	if r != nil {
		r.setPIDs()
		r.input.Close()
		_ = r.command.Wait()
	}
}
