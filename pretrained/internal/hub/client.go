package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/internal/download"
)

const maxRedirects = 10

var errOffline = errors.New("it is not in the cache, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids a download; " +
	"unset that for one run, or give a folder")

// client makes the requests, with the settings of the environment.
type client struct {
	endpoint                *url.URL
	token                   string
	offline                 bool
	headTimeout, stallLimit time.Duration
	progress                Progress
}

func newClient(progress Progress) (*client, error) {
	endpoint, err := url.Parse(strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("HF_ENDPOINT must be an address such as https://huggingface.co")
	}
	if progress == nil || isSet("HF_HUB_DISABLE_PROGRESS_BARS") {
		progress = func(string, int64, int64) {}
	}
	return &client{
		endpoint:    endpoint,
		token:       findToken(),
		offline:     isSet("HF_HUB_OFFLINE") || isSet("TRANSFORMERS_OFFLINE"),
		headTimeout: seconds("HF_HUB_ETAG_TIMEOUT", 10),
		stallLimit:  seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30),
		progress:    progress,
	}, nil
}

func isSet(variable string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(variable)))
}

func seconds(variable string, usual int) time.Duration {
	count, err := strconv.Atoi(os.Getenv(variable))
	if err != nil || count < 1 {
		count = usual
	}
	const day = 24 * 60 * 60
	return time.Duration(min(count, day)) * time.Second
}

func findToken() string {
	if isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		return ""
	}
	if token := strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))); token != "" {
		return token
	}
	path := pathVariable("HF_TOKEN_PATH")
	if home := homeDir(); path == "" && home != "" {
		path = filepath.Join(home, "token")
	}
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// RoundTrip adds the token to each request for the endpoint itself. Set on the first request, it would
// follow redirects to subdomains and to other ports.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.token != "" && request.URL.Scheme == c.endpoint.Scheme && request.URL.Host == c.endpoint.Host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return http.DefaultTransport.RoundTrip(request)
}

// request asks for a file from the given byte on.
func (c *client) request(ctx context.Context, method, name, revision, file string, from int64) (*http.Response, error) {
	if c.offline {
		return nil, errOffline
	}
	address := fmt.Sprintf("%s/%s/resolve/%s/%s", c.endpoint, name, url.PathEscape(revision), (&url.URL{Path: file}).EscapedPath())
	ask := func(transport http.RoundTripper) (*http.Response, error) {
		response, err := download.Request(ctx, &http.Client{Transport: transport, CheckRedirect: checkRedirect}, method, address, from)
		if refusal, ok := errors.AsType[*download.StatusError](err); ok {
			err = &statusError{refusal, refusal.Header.Get("X-Error-Code"), file}
		}
		return response, err
	}
	response, err := ask(c)
	if c.token != "" && isUnauthorized(err) { // the hub refuses an expired token even for a public model, which needs none
		if response, err := ask(http.DefaultTransport); !isUnauthorized(err) {
			return response, err
		}
	}
	return response, err
}

func isUnauthorized(err error) bool {
	e, ok := errors.AsType[*statusError](err)
	return ok && e.Status == http.StatusUnauthorized
}

// checkRedirect stops a HEAD at the hub's redirect to its storage, which itself describes the file.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	if len(earlier) >= maxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}

// metadata is what the hub says about a file.
type metadata struct {
	commit, hash string
	size         int64
}

func (c *client) head(ctx context.Context, name, revision, file string) (metadata, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.headTimeout, fmt.Errorf("no answer in %v", c.headTimeout))
	defer cancel()
	response, err := c.request(ctx, http.MethodHead, name, revision, file, 0)
	if err != nil {
		return metadata{}, err
	}
	defer response.Body.Close()
	// The earliest answer that has a header is the hub's own.
	header := func(key string) (value string) {
		for r := response; r != nil; r = r.Request.Response {
			value = cmp.Or(r.Header.Get(key), value)
		}
		return value
	}
	found := metadata{
		commit: header("X-Repo-Commit"),
		hash:   strings.Trim(strings.TrimPrefix(cmp.Or(header("X-Linked-Etag"), response.Header.Get("ETag")), "W/"), `"`),
	}
	found.size, err = strconv.ParseInt(cmp.Or(header("X-Linked-Size"), response.Header.Get("Content-Length")), 10, 64)
	if err != nil || found.size < 0 || !isCommit(found.commit) || !isHash(found.hash) {
		return metadata{}, fmt.Errorf("%s gave no commit, hash and size for %q, so a proxy or a login page may have answered; "+
			"check HF_ENDPOINT and HTTPS_PROXY", c.endpoint.Host, file)
	}
	return found, nil
}

// statusError is a refusal, with the hub's reason for it.
type statusError struct {
	*download.StatusError
	code, file string
}

func (e *statusError) Unwrap() error { return e.StatusError }

// explain says what to do about a failed request. A bare 404 for a required file means that the model is unknown.
func (r *Repo) explain(err error, required bool) error {
	host := r.client.endpoint.Host
	e, ok := errors.AsType[*statusError](err)
	switch {
	case ok && e.Status == http.StatusTooManyRequests:
		return fmt.Errorf("%s limits the rate of requests: %w; try again in %v. The limit is higher with HF_TOKEN set",
			host, err, max(e.Wait(), time.Minute))
	case download.IsTransient(err):
		return fmt.Errorf("cannot download it from %s: %w; check the connection and try again, or give a folder", host, err)
	case !ok:
		return err
	}
	login := "set HF_TOKEN to a token that may read it"
	if r.client.token != "" {
		login = "check that your token is valid and may read it"
	}
	switch message := e.Header.Get("X-Error-Message"); {
	case e.Status == http.StatusUnauthorized && r.client.token != "" && message != "":
		return fmt.Errorf("%s refuses your token (%.200q), and shows no such model without one; set HF_TOKEN to a valid token",
			host, strings.ReplaceAll(message, r.client.token, "…"))
	case e.code == "GatedRepo":
		return fmt.Errorf("the model is gated: accept its terms at %s/%s, and %s", r.client.endpoint.Redacted(), r.Name, login)
	case e.code == "RevisionNotFound":
		return errors.New("the model has no such revision; name a branch, a tag or a commit, or leave the revision out")
	case e.code == "EntryNotFound", e.code == "" && e.Status == http.StatusNotFound && !required:
		return missingError(e.file)
	case e.Status == http.StatusUnauthorized, e.Status == http.StatusNotFound:
		return fmt.Errorf("there is no such folder, and %s shows no such model; check the spelling of owner/name, "+
			"and if the model is private, %s", host, login)
	}
	return fmt.Errorf("%s refuses it: %w; check the spelling of owner/name or of the folder, %s, or choose another model",
		host, err, login)
}
