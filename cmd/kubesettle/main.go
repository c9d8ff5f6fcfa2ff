// Command kubesettle checks that a Kubernetes operator stops writing once its inputs stop changing. Its manual is docs/cli.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

func main() {
	log.SetLogger(logr.Discard()) // without a logger, controller-runtime prints a stack trace after 30s
	// A second Ctrl-C is caught like the first, because exiting at once would leave the operator's process running.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Survive a closed standard output, as after "| head". signal.Ignore would do that too, but the operator's process would inherit
	// the setting.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	status := execute(ctx, pluginArgs(os.Args), os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}
