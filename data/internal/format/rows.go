package format

import (
	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/table"
)

// ReadRows is ReadForTraining for a slice of structs or maps.
func ReadRows(r *dataset.Request, rows any) (*dataset.Contents, error) {
	t, err := input.TableOfRows(r.Pool, rows)
	if err != nil {
		return nil, err
	}
	p, err := tablePart(r, t, "", func(*dataset.Request) (*table.Table, error) { return t, nil })
	if err != nil {
		return nil, err
	}
	found := newCollection(t.Name, "")
	found.Train = []*dataset.Part{p}
	found.Test, found.TestOrigin, err = readTest(r, found)
	return &found.Contents, err
}
