// Package serve answers requests for predictions over HTTP, in TensorFlow Serving's REST form. It is `train serve`.
//
//	POST /v1/models/NAME[/versions/N]:predict
//	GET  /v1/models/NAME[/versions/N]
//	GET  /v1/models/NAME[/versions/N]/metadata
//	GET  /healthz
//	GET  /metrics
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/setting"
)

// The limits that a [Config] has unless it sets others.
const (
	DefaultMaxBytes     = 32 << 20
	DefaultMaxInstances = 1024
	DefaultMaxQueue     = 256
)

const (
	headerTimeout = 10 * time.Second
	// transferTimeout is for reading a request's body, and again for writing its answer.
	transferTimeout = time.Minute
	idleTimeout     = 2 * time.Minute
	// drainTimeout lies within the 30 seconds that Kubernetes gives a pod.
	drainTimeout = 25 * time.Second
)

// Config holds a server's choices. The zero value is safe.
type Config struct {
	// Name is the model's in URLs. The default is the last part of its path.
	Name string
	// Load picks the checkpoint, the device and the precision.
	Load engine.LoadConfig
	// Token, if set, must come with every request but the health check, as "Authorization: Bearer TOKEN".
	// Without one, only requests to a loopback address are answered, unless NoToken is set.
	Token   string
	NoToken bool
	// MaxBytes and MaxInstances limit one request, and MaxQueue the number of requests that wait for their answers.
	MaxBytes, MaxInstances, MaxQueue int
	// Poll is the time between looks for a new version or checkpoint. 0 means a second, and a negative one never.
	Poll time.Duration
	// OnNote receives what a person should know, such as a new version. The default is the default logger of log/slog.
	OnNote func(note string)
}

// Server is an [http.Handler] for one model.
type Server struct {
	config  Config
	path    string
	metrics *metrics
	// queue has a place for each request that waits, and large one for each large request that is being read.
	queue, large chan struct{}
	// held counts the bytes of the requests under way.
	held     atomic.Int64
	draining atomic.Bool

	mu sync.Mutex
	// current is nil after Close.
	current *version
	closed  bool

	stopWatching context.CancelFunc
	background   sync.WaitGroup
}

var notInName = regexp.MustCompile(`[^\pL\pN_.-]+`)

// Open loads a model, as job.Load does, and from then on follows its new versions or checkpoints. The caller closes it.
func Open(ctx context.Context, path string, config Config) (*Server, error) {
	if err := config.complete(path); err != nil {
		return nil, err
	}
	s := &Server{
		config: config, path: path, metrics: newMetrics(),
		queue: make(chan struct{}, config.MaxQueue), large: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	seen := stamp(path)
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	ctx, s.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
	if which := config.Load.Checkpoint; config.Poll > 0 && seen != "" && (which == "" || which == "last" || which == "best") {
		s.background.Go(func() { s.watch(ctx, seen) })
	}
	return s, nil
}

func (c *Config) complete(path string) error {
	const shortestToken = 16
	switch {
	case notInName.MatchString(c.Name) || c.Name != "" && strings.Trim(c.Name, ".") == "":
		return setting.Usagef("--name %.80q does not fit in a URL; use letters, digits, '-', '_' and '.'", c.Name)
	case c.Token != "" && c.NoToken:
		return setting.Usagef("give --token or --no-token, not both")
	case c.Token != "" && len(c.Token) < shortestToken:
		return setting.Usagef("--token needs at least %d characters; make one with: openssl rand -hex 32", shortestToken)
	case min(c.MaxBytes, c.MaxInstances, c.MaxQueue) < 0:
		return errors.New("a server's limits cannot be negative")
	}
	absolute, err := filepath.Abs(path)
	base, _, _ := strings.Cut(filepath.Base(absolute), "@")
	c.Name = cmp.Or(c.Name, strings.Trim(notInName.ReplaceAllString(base, "-"), "-."), "model")
	c.MaxBytes, c.MaxInstances = cmp.Or(c.MaxBytes, DefaultMaxBytes), cmp.Or(c.MaxInstances, DefaultMaxInstances)
	c.MaxQueue, c.Poll = cmp.Or(c.MaxQueue, DefaultMaxQueue), cmp.Or(c.Poll, time.Second)
	if c.OnNote == nil {
		c.OnNote = func(note string) { slog.Info(note) }
	}
	return err
}

// Name is the model's name in URLs.
func (s *Server) Name() string { return s.config.Name }

// Serve answers on the listener, with timeouts for its connections, until ctx ends.
// It then takes no new request, finishes those under way, and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: transferTimeout, WriteTimeout: transferTimeout, IdleTimeout: idleTimeout,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.draining.Store(true)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return errors.Join(fmt.Errorf("requests were still under way after %v, and were cut off", drainTimeout), server.Close())
	}
	return nil
}

// Close waits for the predictions under way, and frees the model. Later requests get the status 503.
func (s *Server) Close() error {
	s.stopWatching()
	s.replace(nil)
	s.background.Wait()
	return nil
}
