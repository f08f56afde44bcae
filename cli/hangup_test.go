package cli

import (
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAHangUpWritesACheckpointAndExitsWith129(t *testing.T) {
	dir := tablesDir(t)
	// Under nohup a child would inherit an ignored SIGHUP. One that is caught here starts with the default.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	defer signal.Stop(caught)

	p := startTraining(t, dir, "--data", "large.csv", "--epochs", "1000", "--profile", "3", "--logdir", "run")
	p.await("profile")
	p.signal(syscall.SIGHUP)
	p.await("stopped")
	assert.Equal(t, 129, p.status())
	assert.FileExists(t, dir+"/run/checkpoints/checkpoint")
}
