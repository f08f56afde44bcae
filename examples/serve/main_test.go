package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/models"
)

// serveExport trains on source, and returns what posts to a server of the export.
func serveExport(t *testing.T, source data.Source) func(path, body string) (int, string) {
	dir := t.TempDir()
	require.NoError(t, engine.Train(t.Context(), models.MLP().Build, engine.Config{Dir: dir, Train: source, Epochs: 2, BatchSize: 4}))
	run, err := engine.Load(dir)
	require.NoError(t, err)
	defer run.Close()
	export, err := run.Export(t.TempDir())
	require.NoError(t, err)
	model, err := engine.Load(export)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	s := httptest.NewServer(&server{model: model, path: "/v1/models/m:predict", maxBytes: 50_000})
	t.Cleanup(s.Close)
	return func(name, body string) (int, string) {
		response, err := s.Client().Post(s.URL+"/v1/models/"+name+":predict", "", strings.NewReader(body))
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(answer)
	}
}

func TestServesPhotos(t *testing.T) {
	folder := photos.RedAndBlue(t, 24)
	set, err := data.Open(t.Context(), folder, data.Options{ImageHeight: 1, ImageWidth: 2})
	require.NoError(t, err)
	defer set.Close()
	post := serveExport(t, set.Train)
	b64 := func(name string) string {
		file, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(t, err)
		return fmt.Sprintf(`{"b64": %q}`, base64.StdEncoding.EncodeToString(file))
	}
	red, blue := b64("red/0.png"), b64("blue/1.png")
	const raw, p = `{"signature_name": "raw", `, `\[[-\d.e]+,[-\d.e]+\]`
	const rows = `^{"predictions":\[{"class_names":"red","classes":1,"probabilities":` + p + `},{"class_names":"blue",`
	const columns = `^{"outputs":{"class_names":\["red","blue"\],"classes":\[1,0\],"probabilities":\[` + p + "," + p + `\]}}`
	for body, want := range map[string]string{
		raw + `"instances": [` + red + `, {"image_bytes": ` + blue + `}]}`: rows,
		raw + `"inputs": [` + red + "," + blue + `]}`:                      columns,
		raw + `"inputs": {"image_bytes": [` + red + "," + blue + `]}}`:     columns,
		`{"instances": [[[[185, 65, 65], [185, 65, 65]]]]}`:                `^{"predictions":\[{"classes":1,"probabilities":` + p + `}\]}`,
		`{"inputs": {"image": [[[[65, 65, 185], [65, 65, 185]]]]}}`:        `^{"outputs":{"classes":\[0\],`,
	} {
		status, answer := post("m", body)
		assert.Equal(t, http.StatusOK, status, answer)
		assert.Regexp(t, want, answer)
	}

	refused := func(name, body string, wantStatus int, want string) {
		status, answer := post(name, body)
		var failure map[string]string
		require.NoError(t, json.Unmarshal([]byte(answer), &failure), answer)
		assert.Equal(t, wantStatus, status, answer)
		assert.Contains(t, failure["error"], want)
	}
	refused("other", "{}", http.StatusNotFound, "POST /v1/models/m:predict")
	refused("m", strings.Repeat(" ", 50_001), http.StatusRequestEntityTooLarge, "at most 50000 bytes")
	for body, want := range map[string]string{
		`{"instances": [`:                      "not a JSON object",
		`{}`:                                   `either "instances" or "inputs"`,
		`{"instances": []}`:                    "numbers of shape [-1 1 2 3]",
		`{"instances": [[1, 2], [3]]}`:         "numbers of shape",
		`{"instances": [[1, 2]]}`:              "the model takes",
		`{"instances": [` + red + `]}`:         `files need "signature_name": "raw"`,
		`{"signature_name": "x", "inputs": 1}`: `no signature "x"`,
		raw + `"inputs": [{"b64": "?"}]}`:      "image 1 must be",
		raw + `"inputs": [` + red + `, {"b64": "dGV4dA=="}]}`:         "image 2: ",
		raw + `"inputs": [0` + strings.Repeat(",0", maxImages) + `]}`: "1 to 256 files",
	} {
		refused("m", body, http.StatusBadRequest, want)
	}
}

func TestTheOnlyOutputIsNotNamed(t *testing.T) {
	line := []float32{0, 1, 2, 3}
	source, err := data.FromTensors(data.Batch{"features": data.Of(line, 4, 1), "label": data.Of(line, 4, 1)})
	require.NoError(t, err)
	post := serveExport(t, source)
	_, answer := post("m", `{"instances": [[0], {"features": [3]}]}`)
	assert.Regexp(t, `^{"predictions":\[\[[-\d.e]+\],\[[-\d.e]+\]\]}\n$`, answer)
	_, again := post("m", `{"inputs": [[0], [3]]}`)
	assert.Equal(t, strings.Replace(answer, "predictions", "outputs", 1), again)
}
