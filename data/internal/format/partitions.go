package format

import (
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// Spark, pandas and DuckDB save a table in folders such as town=Bern/, and leave that column out of the files.

func isPartition(dir string) bool { return strings.Index(filepath.Base(dir), "=") > 0 }

// partitionedFiles returns the tables in a directory whose folders are all partitions.
func partitionedFiles(r *dataset.Request, dir string, l listing) (map[*format][]string, error) {
	isOther := func(sub string) bool { return !isPartition(sub) && !strings.HasPrefix(filepath.Base(sub), "_") }
	if !slices.ContainsFunc(l.dirs, isPartition) || slices.ContainsFunc(l.dirs, isOther) || holdsImages(r, dir, maxDescent) {
		return nil, nil
	}
	files, byFormat := &store.Paths{}, map[*format][]string{}
	for _, sub := range slices.DeleteFunc(slices.Clone(l.dirs), func(sub string) bool { return !isPartition(sub) }) {
		if err := walk(sub, files, nil); err != nil {
			return nil, err
		}
	}
	for i := range files.Len() {
		path := files.At(i)
		if strings.HasPrefix(filepath.Base(path), "_") { // such as _SUCCESS
			continue
		}
		f := formatByName(path)
		if found, err := sniff(r, path); err == nil && (f != nil || !found.commonStart) {
			f = found
		}
		if f != nil {
			byFormat[f] = append(byFormat[f], path)
		}
	}
	return byFormat, nil
}

// partitionOf gives the values in the names of the folders just above a file, by column.
func partitionOf(path string) map[string]string {
	values := map[string]string{}
	for dir := filepath.Dir(path); isPartition(dir); dir = filepath.Dir(dir) {
		column, value, _ := strings.Cut(filepath.Base(dir), "=")
		if value == "__HIVE_DEFAULT_PARTITION__" {
			value = ""
		}
		values[unescape(column)] = unescape(value)
	}
	return values
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		text = plain
	}
	return strings.TrimSpace(text)
}

// addTables is addFiles for tables, to which it adds the columns of their partitions. One with a single value in the
// training files says nothing, and may be a folder's name by chance, as lr=0.1 is.
func addTables(r *dataset.Request, found *collection, paths []string, read func(*dataset.Request, string) (*table.Table, error)) {
	first, varies := partitionOf(paths[0]), map[string]bool{}
	for _, path := range paths {
		for column, value := range partitionOf(path) {
			varies[column] = varies[column] || value != first[column]
		}
	}
	followsOthers := r.ReadsTables // as a test set does
	addFiles(r, found, paths, filepath.Base, func(r *dataset.Request, path string) (*dataset.Part, error) {
		t, err := read(r, path)
		if err == nil && guessTagging(r, t) {
			t, err = read(r, path)
		}
		if err != nil {
			return nil, err
		}
		values := partitionOf(path)
		maps.DeleteFunc(values, func(column, _ string) bool {
			needed := r.Schema != nil && (column == r.Schema.LabelName || slices.Contains(columnsRead(*r.Schema), column))
			return t.Find(column) >= 0 || !varies[column] && !needed && !followsOthers
		})
		if len(values) > 0 && r.Version() >= tensor.WholeTables {
			if t, err = t.WithConstants(r.Pool, values); err != nil {
				return nil, err
			}
		}
		return tablePart(r, t, path, func(r *dataset.Request) (*table.Table, error) { return read(r, path) })
	})
}
