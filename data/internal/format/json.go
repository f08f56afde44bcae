package format

import (
	"regexp"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/store"
)

// jsonLinesFiles reads tables that have a JSON object on each line.
type jsonLinesFiles struct{}

// jsonFiles reads tables that are an array of objects.
type jsonFiles struct{ jsonLinesFiles }

var (
	jsonObjectStart = regexp.MustCompile(`^\s*\{\s*"`)
	jsonArrayStart  = regexp.MustCompile(`^\s*\[\s*\{\s*["}]`)
)

func (jsonLinesFiles) recognises(start fileStart) bool {
	return jsonObjectStart.Match(charset.Decode(start.head))
}

func (jsonFiles) recognises(start fileStart) bool {
	return jsonArrayStart.Match(charset.Decode(start.head))
}

func (jsonLinesFiles) add(r *dataset.Request, found *collection, paths []string) error {
	addTables(r, found, paths, readJSON)
	return nil
}

func readJSON(r *dataset.Request, path string) (*table.Table, error) {
	t, err := table.ReadJSON(func() (*store.Stream, error) {
		in, err := r.Pool.Open(r.Ctx, path)
		if err == nil {
			in.OnProgress(func(done, total int64) { r.ReportProgress("reading "+in.Name, done, total) })
		}
		return in, err
	}, tableOptions(r))
	if err == nil && r.Schema == nil && r.Label == "" && t.Advice == "" {
		t.Advice = languageAdvice
	}
	return t, err
}
