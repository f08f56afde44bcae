package input

import (
	"fmt"
	"reflect"

	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/rowvalues"
	"github.com/graphtrain/graphtrain/internal/store"
)

// TableOfRows makes a table of a slice of structs or maps. A key that a map lacks is an empty cell.
func TableOfRows(pool *store.Pool, rows any) (*table.Table, error) {
	list := reflect.ValueOf(rows)
	if list.Kind() != reflect.Slice || list.Len() == 0 {
		return nil, fmt.Errorf("the rows must be a slice of structs or of maps, with at least one; this is a %T", rows)
	}
	var header []string
	seen := map[string]bool{}
	for i := range list.Len() {
		names, values := rowvalues.Of(list.Index(i).Interface())
		if values == nil {
			return nil, fmt.Errorf("row %d is a %T, and not a struct or a map", i+1, list.Index(i).Interface())
		}
		for _, name := range names {
			if !seen[name] {
				seen[name], header = true, append(header, name)
			}
		}
	}
	t, err := table.New("rows", header)
	if err != nil {
		return nil, err
	}
	cells := make([]string, len(header))
	return t, t.Fill(pool, func(add table.AddRow) (err error) {
		for i := 0; i < list.Len() && err == nil; i++ {
			_, values := rowvalues.Of(list.Index(i).Interface())
			for column, name := range header {
				cells[column], _ = spellValue(values[name])
			}
			err = add(i+1, cells)
		}
		return err
	})
}
