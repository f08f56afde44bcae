package serve

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/job"
)

const textRun, predictPath = "../testdata/runs/text-1/run", "/v1/models/m:predict"

type client struct {
	*Server
	t   testing.TB
	web *httptest.Server
}

func start(t testing.TB, path string, config Config) *client {
	config.Name, config.OnNote = "m", func(string) {}
	s, err := Open(t.Context(), path, config)
	require.NoError(t, err)
	c := &client{s, t, httptest.NewServer(s)}
	c.web.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 128
	t.Cleanup(func() {
		c.web.Close()
		assert.NoError(t, s.Close())
	})
	return c
}

// call posts if there is a body. Headers are names and values in turn.
func (c *client) call(path, body string, headers ...string) (status int, answer, version string) {
	r, _ := http.NewRequest(map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], c.web.URL+path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	response, err := c.web.Client().Do(r)
	if !assert.NoError(c.t, err) {
		return 0, "", ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	assert.NoError(c.t, err)
	return response.StatusCode, string(text), response.Header.Get("Model-Version")
}

func (c *client) expect(status int, contains, path, body string, headers ...string) {
	c.t.Helper()
	got, answer, _ := c.call(path, body, headers...)
	assert.Equal(c.t, status, got, "%.200s: %s", body, answer)
	assert.Contains(c.t, answer, contains, "%.200s", body)
}

// answersAsPredict compares the server with the library, which is given the same inputs as Go values.
func (c *client) answersAsPredict(body string, inputs ...any) {
	c.t.Helper()
	predictions, err := c.current.model.Predict(c.t.Context(), inputs...)
	require.NoError(c.t, err)
	for i := range predictions {
		predictions[i].Input = fmt.Sprint("instance ", i+1)
	}
	want, err := json.Marshal(map[string]any{"predictions": predictions})
	require.NoError(c.t, err)
	_, answer, _ := c.call(predictPath, body)
	assert.JSONEq(c.t, string(want), answer)
}

func train(t testing.TB, spec job.Spec) string {
	spec.Dir, spec.Model, spec.Training = t.TempDir(), "mlp", engine.Config{Epochs: 2}
	spec.Reading.Folds = 1
	_, err := job.Train(t.Context(), spec)
	require.NoError(t, err)
	return spec.Dir
}

func TestTextsAndTheLimits(t *testing.T) {
	c := start(t, textRun, Config{MaxBytes: 5000, MaxInstances: 40})
	c.answersAsPredict(`{"instances": ["good", "", "très \"bad\""]}`, "good", "", `très "bad"`)
	c.expect(200, `"instance 40"`, predictPath, `{"instances": [`+strings.Repeat(`"a", `, 39)+`"b"]}`)
	c.expect(200, `{"outputs":{"input":["instance 1","instance 2"],"class":["`, predictPath, `{"inputs": ["a", "b"]}`)
	version := fmt.Sprint(c.current.info.Step)
	c.expect(200, `"class"`, "/v1/models/m/versions/"+version+":predict", `{"instances": ["a"], "inputs": null}`)
	c.expect(200, `{"model_version_status":[{"version":"`+version+`","state":"AVAILABLE"`, "/v1/models/m", "")
	c.expect(200, `"tokens":{"dtype":"DT_INT32","tensor_shape":{"dim":[{"size":"-1"`, "/v1/models/m/metadata", "")
	c.expect(200, `"ok"`, "/healthz", "")

	c.expect(404, "is at version "+version, "/v1/models/m/versions/99999", "")
	c.expect(404, "POST to /v1/models/m:predict", "/v1/models/other:predict", "{}")
	c.expect(405, "takes POST", predictPath, "")
	c.expect(413, "at most 5,000 bytes", predictPath, strings.Repeat(" ", 5001))
	c.expect(413, "at most 40 instances", predictPath, `{"instances": [`+strings.Repeat(`"a", `, 40)+`"b"]}`)
	for body, want := range map[string]string{
		`{"instances": [`:         "not JSON",
		`["a"]`:                   "must be an object",
		`{}`:                      "give either",
		`{"instances": []}`:       "no instance",
		`{"instances": "a"}`:      "must be a list",
		`{"instances": ["a", 7]}`: "instance 2: this model takes a text",
		`{"inputs": {"tokens": [[1.5]], "tokens_lengths": [1]}}`: "whole numbers",
		"{\"instances\": [\"\xe9\"]}":                            "not in UTF-8",
		`{"signature_name": "x", "inputs": 1}`:                   "no signature",
	} {
		c.expect(400, want, predictPath, body)
	}
	c.expect(200, `graphtrain_requests_total{code="400"} 9`, "/metrics", "")
	c.expect(200, "graphtrain_instances_total 46", "/metrics", "")
}

func TestRows(t *testing.T) {
	file := filepath.Join(t.TempDir(), "houses.jsonl")
	var rows []byte
	for i := range 60 {
		rows = fmt.Appendf(rows, `{"size": {"area": %d.5}, "town": %q, "price": %d.25}`+"\n", i%17, []string{"Bern", "Köln"}[i%2], i)
	}
	require.NoError(t, os.WriteFile(file, rows, 0o666))
	c := start(t, train(t, job.Spec{Data: file, Label: "price"}), Config{})
	c.answersAsPredict(`{"instances": [{"size": {"area": 8.5}, "town": "Köln", "features": [1, 2, 3, 4]}, {"size.area": null, "Town": "Bern"}]}`,
		map[string]any{"size.area": 8.5, "town": "Köln"}, map[string]any{"size.area": nil, "town": "Bern"})
	c.expect(200, `"values":[[`, predictPath, `{"inputs": {"size.area": [1, "2"], "town": ["Bern", null]}}`)
	c.expect(200, `"instance":"row","columns":["size.area","town"]`, "/v1/models/m/metadata", "")
	for body, want := range map[string]string{
		`{"instances": [{"town": "Bern"}]}`:                    `instance 1: it lacks the column \"size.area\"`,
		`{"instances": [{"town": "a", "town": "b"}]}`:          "given twice",
		`{"instances": [{"town": "a", "size.area": "large"}]}`: "large",
		`{"instances": [{"town": "a", "size.area": 1e999}]}`:   "too large",
		`{"instances": ["Bern"]}`:                              "an object with the columns size.area, town",
		`{"inputs": {"size.area": [1], "town": ["a", "b"]}}`:   "has 2 values, but",
	} {
		c.expect(400, want, predictPath, body)
	}
}

func TestImagesAndNumbers(t *testing.T) {
	folder := photos.RedAndBlue(t, 24)
	spec := job.Spec{Data: folder}
	spec.Reading.ImageHeight, spec.Reading.ImageWidth = 1, 2
	c := start(t, train(t, spec), Config{})
	path := filepath.Join(folder, "red/0.png")
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	red := fmt.Sprintf(`{"b64": %q}`, base64.StdEncoding.EncodeToString(file))
	c.answersAsPredict(`{"signature_name": "raw", "instances": [`+red+`, {"image_bytes": `+red+`}]}`, file, file)
	c.expect(200, `"class":["blue","red"]`, predictPath, `{"inputs": {"image": [[[[65, 65, 185], [65, 65, 185]]], [[[185, 65, 65], [185, 65, 65]]]]}}`)
	for instance, want := range map[string]string{
		fmt.Sprintf("%q", path):       "takes an image", // and reads no file of the server's
		`{"b64": "?"}`:                "standard base64",
		red + `, {"b64": "dGV4dA=="}`: "instance 2: ",
		`[[1, 2], [3]]`:               "lists of equal length",
		`[1, 2]`:                      "but the model takes",
	} {
		c.expect(400, want, predictPath, `{"instances": [`+instance+`]}`)
	}
}

func TestWhoMayCall(t *testing.T) {
	const token, body = "0123456789abcdef", `{"instances": ["a"]}`
	c := start(t, textRun, Config{})
	for _, headers := range [][]string{
		{"Origin", "https://example.com"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}, {"Referer", "https://example.com/"},
		{"Host", "rebound.example.com"},
	} {
		c.expect(403, "", predictPath, body, headers...)
		c.expect(403, "", "/v1/models/m/metadata", "", headers...)
	}
	c.expect(200, "", predictPath, body, "Host", "localhost:8501")
	onPublicAddress := func() int {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
		answer := httptest.NewRecorder()
		c.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/v1/models/m", nil))
		return answer.Code
	}
	assert.Equal(t, 403, onPublicAddress())
	c.config.NoToken = true
	assert.Equal(t, 200, onPublicAddress())
	c.expect(403, "web page", predictPath, body, "Origin", "https://example.com")

	c = start(t, textRun, Config{Token: token})
	c.expect(401, "Bearer", predictPath, body)
	c.expect(401, "Bearer", "/metrics", "", "Authorization", "Bearer "+token+"0")
	c.expect(200, "", predictPath, body, "Authorization", "Bearer "+token, "Host", "models.example.com")
	c.expect(200, "", "/healthz", "")
	_, err := Open(t.Context(), textRun, Config{Token: "short"})
	assert.ErrorContains(t, err, "at least 16")
}

func TestWaitingRequestsShareABatchAndAFullQueueRefuses(t *testing.T) {
	c := start(t, textRun, Config{MaxQueue: 5})
	held := &version{model: c.current.model, info: c.current.info, kind: textKind, parts: make(chan *part, 5)}
	loaded := c.current
	c.current = held // nothing computes its parts yet
	var callers sync.WaitGroup
	for i := range 4 {
		callers.Go(func() { c.expect(200, `"class"`, predictPath, fmt.Sprintf(`{"instances": ["text %d"]}`, i)) })
	}
	callers.Go(func() { // only the graph finds this one's fault
		c.expect(400, "", predictPath, `{"instances": [{"tokens": [99999999], "tokens_lengths": 1}]}`)
	})
	require.Eventually(t, func() bool { return len(held.parts) == 5 }, time.Minute, time.Millisecond)
	c.expect(429, "5 requests are waiting", predictPath, `{"instances": ["a"]}`)
	go held.computeBatches(c.metrics)
	callers.Wait()
	c.expect(200, "graphtrain_batch_size_sum 5\ngraphtrain_batch_size_count 1\n", "/metrics", "")
	c.replace(loaded)
}

func TestAStopFinishesTheRequestsUnderWay(t *testing.T) {
	const body = `{"instances": ["a"]}`
	c := start(t, textRun, Config{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error)
	go func() { ended <- c.Serve(ctx, listener) }()
	connection, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer connection.Close()
	fmt.Fprintf(connection, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", predictPath, len(body), body[:5])
	require.Eventually(t, func() bool { return c.held.Load() == 5 }, time.Minute, time.Millisecond)
	stop()
	require.Eventually(t, c.draining.Load, time.Minute, time.Millisecond)
	c.expect(503, "stopping", "/healthz", "")
	fmt.Fprint(connection, body[5:])
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, 200, response.StatusCode)
	assert.NoError(t, <-ended)
	require.NoError(t, c.Close())
	c.expect(503, "stopping", predictPath, body)
}
