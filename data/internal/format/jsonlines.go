package format

import (
	"path/filepath"
	"regexp"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/store"
)

// jsonLinesFiles reads tables that have a JSON object on each line.
type jsonLinesFiles struct{}

var jsonObjectStart = regexp.MustCompile(`^\s*\{[ \t]*"`)

func (jsonLinesFiles) recognises(start fileStart) bool {
	return jsonObjectStart.Match(charset.Decode(start.head))
}

func (jsonLinesFiles) add(r *dataset.Request, found *collection, paths []string) error {
	addFiles(r, found, paths, filepath.Base, readJSONLines)
	return nil
}

func readJSONLines(r *dataset.Request, path string) (*dataset.Part, error) {
	r.ReadsTables = true
	t, err := table.ReadJSONLines(func() (*store.Stream, error) {
		in, err := r.Pool.Open(r.Ctx, path)
		if err == nil {
			in.OnProgress(func(done, total int64) { r.ReportProgress("reading "+in.Name, done, total) })
		}
		return in, err
	}, table.Options{Reject: r.Reject, MostRows: r.MostRows})
	if err != nil {
		return nil, err
	}
	if r.Like == nil && r.Label == "" {
		t.Advice = languageAdvice
	}
	return tablePart(r, t)
}
