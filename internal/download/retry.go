package download

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	// Attempts is how often in a row a request may fail.
	Attempts = 5
	// maxWait is the most that Retry pauses in all at a server's wish: one window of Hugging Face's rate limit.
	maxWait = 305 * time.Second
)

// FirstPause doubles with each failed attempt. Tests shorten it.
var FirstPause = 500 * time.Millisecond

// networkError is a failure to reach a server, or to hear it out.
type networkError struct{ error }

func (e networkError) Unwrap() error { return e.error }

// StatusError is a server's refusal.
type StatusError struct {
	Status int
	Header http.Header
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", e.Status, http.StatusText(e.Status))
}

// rateLimitReset finds the seconds in a header such as `RateLimit: "resolvers";r=0;t=55`.
var rateLimitReset = regexp.MustCompile(`;\s*t=(\d+)`)

// Wait is how long the server asks to be left alone, or 0.
func (e *StatusError) Wait() time.Duration {
	text := e.Header.Get("Retry-After")
	if reset := rateLimitReset.FindStringSubmatch(e.Header.Get("RateLimit")); reset != nil && e.Status == http.StatusTooManyRequests {
		text = reset[1]
	}
	seconds, _ := strconv.ParseUint(text, 10, 16)
	return time.Duration(seconds) * time.Second
}

type noticeKey struct{}

// WithNotice returns a context under which [Retry] tells of each pause that a server asks for, since one may last minutes.
func WithNotice(ctx context.Context, notice func(line string)) context.Context {
	return context.WithValue(ctx, noticeKey{}, notice)
}

// Notice tells a line to whom [WithNotice] named, if anyone.
func Notice(ctx context.Context, line string) {
	if notice, ok := ctx.Value(noticeKey{}).(func(string)); ok {
		notice(line)
	}
}

// Request asks for a file from the given byte on. Its errors leave out the address, which may be signed.
func Request(ctx context.Context, client *http.Client, method, address string, from int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	if scheme := request.URL.Scheme; scheme != "http" && scheme != "https" {
		return nil, errors.New("the address must start with https:// or http://")
	}
	// Otherwise Go unpacks a .gz file that is served with a Content-Encoding, and its sum, size and ranges change.
	request.Header.Set("Accept-Encoding", "identity")
	request.Header.Set("User-Agent", "graphtrain")
	if from > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, networkError{cmp.Or(errors.Unwrap(err), err)}
	}
	if response.StatusCode >= http.StatusBadRequest {
		response.Body.Close()
		return nil, &StatusError{response.StatusCode, response.Header}
	}
	return response, nil
}

// IsTransient reports whether the fault lies with the network or a busy server, and not with what was asked for.
func IsTransient(err error) bool {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests ||
			e.Status >= http.StatusInternalServerError
	}
	_, ok := errors.AsType[networkError](err)
	return ok
}

// mayPassSoon leaves out an unknown host and an untrusted certificate, which no pause mends.
func mayPassSoon(err error) bool {
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return IsTransient(err) && !isUntrusted && (!isLookup || !lookup.IsNotFound)
}

// Retry repeats an attempt that meets a transient error, after growing pauses or the one that the server asks for.
func Retry(ctx context.Context, attempt func() error) error {
	var waited time.Duration
	for failures := 0; ; failures++ {
		err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if !mayPassSoon(err) || failures == Attempts-1 {
			return err
		}
		pause := FirstPause << failures
		if e, ok := errors.AsType[*StatusError](err); ok && e.Wait() > 0 {
			if pause, waited = max(pause, e.Wait()), waited+e.Wait(); waited > maxWait {
				return err
			}
			Notice(ctx, fmt.Sprintf("%v; waiting for %v, as it asks", e, pause))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
