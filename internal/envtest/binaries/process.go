package binaries

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// process is one running program of the control plane.
type process struct {
	kill   context.CancelFunc
	exited chan struct{}
	// failure says why the process exited. It is set before exited is closed, and stays nil if stop killed it.
	failure error
	output  *outputTail
	pid     int
}

func startProcess(program Program, arguments []string, environment ...string) (*process, error) {
	path, err := Find(program)
	if err != nil {
		return nil, err
	}
	ctx, kill := context.WithCancel(context.Background())
	p := &process{kill: kill, exited: make(chan struct{}), output: &outputTail{}}
	command := exec.CommandContext(ctx, path, arguments...)
	command.Stdout, command.Stderr = p.output, p.output
	// etcd also reads its flags from the environment, so drop the developer's ETCD_ variables.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ETCD_") })
	command.Env = append(inherited, environment...)
	if err := command.Start(); err != nil {
		kill()
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	p.pid = command.Process.Pid
	go func() {
		defer close(p.exited)
		_ = command.Wait() // the exit status is read from ProcessState below
		if ctx.Err() == nil {
			p.failure = fmt.Errorf("%s ended early (%s): %s", program, command.ProcessState, p.output.lastLine())
		}
	}()
	return p, nil
}

// Err returns why the process exited unexpectedly. It returns nil if the process is still running, or was stopped on purpose.
func (p *process) Err() error {
	if p.running() {
		return nil
	}
	return p.failure
}

// Output returns the end of the process's log.
func (p *process) Output() string { return p.output.String() }

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// stop kills the process. There is no graceful shutdown, since nothing that it stores is kept.
func (p *process) stop() error {
	p.kill()
	<-p.exited
	return p.failure
}

func asArguments(flags map[string]string) (arguments []string) {
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		arguments = append(arguments, "--"+name+"="+flags[name])
	}
	return arguments
}
