package serve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/graphtrain/graphtrain/serve"
)

// A Server is an http.Handler. This one has a tiny encoder of text, so it answers with vectors.
// A run's directory, an export or a Hugging Face name works the same way.
func ExampleOpen() {
	server, err := serve.Open(context.Background(), "../pretrained/testdata/text/bert", serve.Config{Name: "notes"})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	site := httptest.NewServer(server)
	defer site.Close()

	request := strings.NewReader(`{"instances": ["My card has not arrived"]}`)
	response, err := http.Post(site.URL+"/v1/models/notes:predict", "application/json", request)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	var answer struct {
		Predictions []struct{ Embedding []float32 }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		log.Fatal(err)
	}
	fmt.Println(response.Status, "with a vector of", len(answer.Predictions[0].Embedding))
	// Output: 200 OK with a vector of 16
}
