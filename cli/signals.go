package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signalEcho is the time within which a repeated signal counts as the same one.
// timeout(1), for one, signals both its child and the child's process group.
const signalEcho = 250 * time.Millisecond

// stopSignal is the cause of a context that a signal ended.
type stopSignal struct{ syscall.Signal }

func (s stopSignal) Error() string { return "stopped by a signal: " + s.String() }
func (s stopSignal) Unwrap() error { return context.Canceled }

// catchSignals returns a context that the first signal ends. The second exits at once. It does so itself,
// since process 1 of a container has no default action to fall back on.
func (a *app) catchSignals() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		var first time.Time
		for received := range signals {
			number, _ := received.(syscall.Signal)
			if first.IsZero() {
				first = time.Now()
				cancel(stopSignal{number})
			} else if time.Since(first) > signalEcho {
				os.Exit(exitSignal + int(number))
			}
		}
	}()
	return ctx
}

// surviveClosedPipes keeps a run going when its reader has left. Ctrl-C on `train | tee log` ends tee
// first, and the checkpoint must still be written.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
