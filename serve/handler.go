package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/job"
	"github.com/graphtrain/graphtrain/task"
)

// refusal is an error with its HTTP status. Any other error is the request's fault.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func refusef(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

var errStopping = refusef(http.StatusServiceUnavailable, "the server is stopping")

// ServeHTTP answers in JSON. A failure is {"error": "…"}.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began, isHealthCheck := time.Now(), r.URL.Path == "/healthz"
	var answer task.Record
	err := refuseWebPages(r)
	if err == nil && !isHealthCheck {
		err = s.config.authorize(r)
	}
	switch {
	case err != nil:
	case isHealthCheck:
		answer, err = s.health()
	case r.URL.Path == "/metrics":
		s.metrics.ServeHTTP(w, r)
		return
	default:
		answer, err = s.route(w, r)
	}
	if status := write(w, answer, err); !isHealthCheck {
		s.metrics.count(status, r.Method == http.MethodPost, time.Since(began))
	}
}

func write(w http.ResponseWriter, answer task.Record, err error) (status int) {
	const clientLeft = 499 // as nginx counts it
	refused, hasStatus := errors.AsType[refusal](err)
	switch {
	case err == nil:
		status = http.StatusOK
	case hasStatus:
		status = refused.status
	case errors.Is(err, context.Canceled):
		status = clientLeft
	case errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	default:
		status = http.StatusBadRequest
	}
	if err != nil {
		answer = task.NewRecord("error", fmt.Sprintf("%.1000s", err))
	}
	text, _ := answer.MarshalJSON() // never fails
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(text)+1))
	header.Set("X-Content-Type-Options", "nosniff")
	switch status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout)) // the time to compute does not count
	w.WriteHeader(status)
	_, _ = w.Write(append(text, '\n')) // the client may have left
	return status
}

func (s *Server) health() (task.Record, error) {
	v := s.acquire()
	if v == nil {
		return nil, errStopping
	}
	if v.users.Done(); s.draining.Load() {
		return nil, errStopping
	}
	return task.NewRecord("status", "ok"), nil
}

var modelPath = regexp.MustCompile(`^/v1/models/([^/:]+)(?:/versions/(\d+))?(:predict|/metadata|)$`)

func (s *Server) route(w http.ResponseWriter, r *http.Request) (task.Record, error) {
	match := modelPath.FindStringSubmatch(r.URL.Path)
	if match == nil || match[1] != s.config.Name {
		return nil, refusef(http.StatusNotFound, "there is nothing at %.200q; POST to /v1/models/%s:predict", r.URL.Path, s.config.Name)
	}
	wanted, verb, method := match[2], match[3], http.MethodGet
	if verb == ":predict" {
		method = http.MethodPost
	}
	if r.Method != method {
		w.Header().Set("Allow", method)
		return nil, refusef(http.StatusMethodNotAllowed, "%s takes %s", r.URL.Path, method)
	}
	var body []byte
	if verb == ":predict" {
		counted := &countingReader{server: s, from: http.MaxBytesReader(w, r.Body, int64(s.config.MaxBytes))}
		defer func() { s.held.Add(-counted.bytes) }()
		var err error
		if body, err = s.read(counted, r.ContentLength); err != nil {
			w.Header().Set("Connection", "close") // or net/http would wait for the rest of the body
			return nil, err
		}
	}
	v := s.acquire() // only now, so that a slow upload keeps no old version in memory
	if v == nil {
		return nil, errStopping
	}
	defer v.users.Done()
	if number, err := strconv.Atoi(wanted); wanted != "" && (err != nil || number != v.number) {
		return nil, refusef(http.StatusNotFound, "version %.40s is not loaded; %s is at version %d", wanted, s.config.Name, v.number)
	}
	w.Header().Set("Model-Version", strconv.Itoa(v.number))
	switch verb {
	case ":predict":
		return s.predict(r.Context(), v, body)
	case "/metadata":
		return v.metadata(s.config.Name), nil
	}
	return v.status(), nil
}

// fullBodies is how many of the largest requests the server holds at once.
const fullBodies = 8

// countingReader charges a request for the bytes that have come, and not for those that it announced.
type countingReader struct {
	server *Server
	from   io.Reader
	bytes  int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.bytes += int64(n)
	most := fullBodies * int64(c.server.config.MaxBytes)
	if c.server.held.Add(int64(n)) > most && c.bytes > largeBody {
		return n, refusef(http.StatusTooManyRequests, "the server holds %s bytes of requests, its limit; try again", words.Thousands(int(most)))
	}
	return n, err
}

func (s *Server) read(from io.Reader, announced int64) (body []byte, err error) {
	tooLarge := announced > int64(s.config.MaxBytes)
	if !tooLarge {
		body, err = io.ReadAll(from)
		_, tooLarge = errors.AsType[*http.MaxBytesError](err)
	}
	switch {
	case tooLarge:
		return nil, refusef(http.StatusRequestEntityTooLarge, "a request may have at most %s bytes (--max-bytes); send fewer instances in each",
			words.Thousands(s.config.MaxBytes))
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refusef(http.StatusRequestTimeout, "the request did not arrive in time")
	}
	return body, err
}

// largeBody is the size from which reading a request takes enough time and memory that only a few may do so at once.
const largeBody = 256 << 10

func (s *Server) predict(ctx context.Context, v *version, body []byte) (task.Record, error) {
	select {
	case s.queue <- struct{}{}:
		s.metrics.waiting.Inc()
		defer func() { <-s.queue; s.metrics.waiting.Dec() }()
	default:
		return nil, refusef(http.StatusTooManyRequests, "%s are waiting, the limit (--max-queue); try again",
			words.Count(s.config.MaxQueue, "request"))
	}
	inTurn := func(work func() error) error {
		if len(body) < largeBody && v.kind != seriesKind { // one row of a series can ask for much work
			return work()
		}
		select {
		case s.large <- struct{}{}:
			defer func() { <-s.large }()
			return work()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var asked request
	if err := inTurn(func() error { return asked.parse(body, s.config.MaxInstances) }); err != nil {
		return nil, err
	}
	var answers []task.Record
	if v.kind == seriesKind {
		err := inTurn(func() (err error) {
			answers, err = v.forecast(ctx, asked.instances, s.config.MaxBytes)
			return err
		})
		if err != nil {
			return nil, err
		}
		s.metrics.instances.Add(float64(len(asked.instances)))
		return asked.response(answers), nil
	}
	for len(answers) < len(asked.instances) {
		examples := make([]job.Example, min(partSize, len(asked.instances)-len(answers)))
		for i := range examples {
			err := inTurn(func() (err error) {
				examples[i], err = v.prepare(asked.instances[len(answers)+i])
				return err
			})
			if err != nil {
				return nil, fmt.Errorf("instance %d: %w", len(answers)+i+1, err)
			}
		}
		predictions, err := v.predict(ctx, examples)
		if err != nil {
			return nil, err
		}
		for _, p := range predictions {
			p.Input = fmt.Sprint("instance ", len(answers)+1)
			answers = append(answers, p.Record(task.JSON, 1))
		}
	}
	s.metrics.instances.Add(float64(len(answers)))
	return asked.response(answers), nil
}
