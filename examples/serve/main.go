// Serve answers prediction requests over HTTP, in TensorFlow Serving's REST form, from a run or a SavedModel.
//
//	go run ./examples/serve serving/photos
//	echo "{\"signature_name\": \"raw\", \"instances\": [{\"b64\": \"$(base64 -w0 cat.jpg)\"}]}" |
//		curl -d @- localhost:8501/v1/models/photos:predict
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"time"

	"github.com/graphtrain/graphtrain/engine"
)

func main() {
	log.SetFlags(0)
	address := flag.String("address", "127.0.0.1:8501", "where to listen; there is no authentication")
	maxBytes := flag.Int64("max-bytes", 32<<20, "the largest request")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: serve [-address HOST:PORT] [-max-bytes N] RUN_OR_SAVEDMODEL")
	}
	model, err := engine.Load(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	s := &server{model: model, path: "/v1/models/" + filepath.Base(flag.Arg(0)) + ":predict", maxBytes: *maxBytes}
	log.Printf("POST to http://%s%s", *address, s.path)
	log.Fatal((&http.Server{Addr: *address, Handler: s, ReadTimeout: time.Minute}).ListenAndServe())
}

// server shares one model among all requests.
type server struct {
	model    *engine.Trained
	path     string
	maxBytes int64
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, s.maxBytes)
	answer, status, err := s.answer(r)
	if err != nil {
		answer, _ = json.Marshal(map[string]string{"error": err.Error()})
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(answer, '\n')) // the client may have gone
}

func (s *server) answer(r *http.Request) (answer []byte, status int, err error) {
	if r.URL.Path != s.path || r.Method != http.MethodPost {
		return nil, http.StatusNotFound, fmt.Errorf("this server answers only POST %s", s.path)
	}
	body, err := io.ReadAll(r.Body)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("a request may have at most %d bytes", s.maxBytes)
	} else if err != nil {
		return nil, http.StatusBadRequest, err
	}
	var req request
	if err := json.Unmarshal(body, &req); err != nil {
		return nil, http.StatusBadRequest, fmt.Errorf("the request is not a JSON object of this form: %w", err)
	}
	batch, err := req.batch(s.model.Info())
	if err != nil {
		return nil, http.StatusBadRequest, err
	}
	outputs, err := s.model.Predict(r.Context(), batch)
	if err != nil {
		return nil, http.StatusBadRequest, err
	}
	response, err := req.response(outputs, s.model.Info())
	if err != nil {
		return nil, http.StatusBadRequest, err
	}
	if answer, err = json.Marshal(response); err != nil { // an output is not finite
		return nil, http.StatusInternalServerError, err
	}
	return answer, http.StatusOK, nil
}
