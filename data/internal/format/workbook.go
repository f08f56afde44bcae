package format

import (
	"bytes"
	"regexp"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
)

// workbookFiles reads a sheet of each Excel workbook.
type workbookFiles struct{}

// workbookPart matches the name of the first file in such a zip, which starts at its 31st byte.
var workbookPart = regexp.MustCompile(`^(\[Content_Types\]\.xml|_rels/|docProps/|xl/|mimetype)`)

func (workbookFiles) recognises(start fileStart) bool {
	return bytes.HasPrefix(start.head, []byte("PK\x03\x04")) && !start.gzipped && workbookPart.Match(start.head[min(30, len(start.head)):])
}

func (workbookFiles) add(r *dataset.Request, found *collection, paths []string) error {
	addTables(r, found, paths, func(r *dataset.Request, path string) (*table.Table, error) {
		return table.ReadSheet(r.Ctx, r.Pool, path, r.Sheet, tableOptions(r))
	})
	return nil
}
