package format

import (
	"bytes"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/words"
)

// parquetFiles reads tables in Apache Parquet.
type parquetFiles struct{}

// The byte after the magic number starts a page's or the footer's header, and is no text.
func (parquetFiles) recognises(start fileStart) bool {
	return !start.gzipped && bytes.HasPrefix(start.head, []byte("PAR1\x15"))
}

func (parquetFiles) add(r *dataset.Request, found *collection, paths []string) error {
	addTables(r, found, paths, readParquet)
	return nil
}

func readParquet(r *dataset.Request, path string) (*table.Table, error) {
	return table.ReadParquet(r.Ctx, r.Pool, path, tableOptions(r), func(done, total int64) {
		r.ReportProgress("reading "+words.Printable(path), done, total)
	})
}
