package table

import (
	"fmt"
	"maps"
	"slices"

	"github.com/graphtrain/graphtrain/internal/store"
)

// WithConstants returns the table with more columns, each of which holds one value in every row.
func (t *Table) WithConstants(pool *store.Pool, values map[string]string) (*Table, error) {
	return t.copyWith(pool, values, nil)
}

// copyWith adds the constants as columns, and leaves out the rows in the sorted list.
func (t *Table) copyWith(pool *store.Pool, constants map[string]string, without []int) (*Table, error) {
	added := slices.Sorted(maps.Keys(constants))
	copied, err := New(t.Name, append(t.Names(), added...))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	copied.Headed, copied.Notes, copied.Advice = t.Headed, t.Notes, t.Advice
	for i, c := range t.Columns {
		copied.Columns[i] = Column{Name: c.Name, Categorical: c.Categorical, Zone: c.Zone, Classes: c.Classes, mark: c.mark}
	}
	err = copied.Fill(pool, func(add AddRow) error {
		var cursor Cursor
		for row := range t.Len() {
			if _, left := slices.BinarySearch(without, row); left {
				continue
			}
			cells, err := cursor.Row(t, row)
			if err != nil {
				return err
			}
			for _, name := range added {
				cells = append(cells, constants[name])
			}
			if err := add(t.index.line(row), cells); err != nil {
				return err
			}
		}
		return nil
	})
	for i := range t.Columns {
		copied.Columns[i].ambiguous = t.Columns[i].ambiguous
	}
	return copied, err
}
