package format

import (
	"fmt"
	"path/filepath"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/words"
)

// csvFiles reads tables of delimited text.
type csvFiles struct{}

func (csvFiles) recognises(start fileStart) bool { return table.IsText(start.head) }

func (csvFiles) add(r *dataset.Request, found *collection, paths []string) error {
	if inputs, labels := splitTable(paths); labels != "" && r.Schema == nil {
		return fmt.Errorf("%s seems to hold the labels of %s: join them into one table, or name one file",
			words.Printable(labels), words.Printable(inputs))
	}
	addTables(r, found, paths, readCSV)
	return nil
}

// splitTable finds training tables named as X_train.csv and y_train.csv are.
func splitTable(paths []string) (inputs, labels string) {
	byRole := map[role]string{}
	for _, path := range paths {
		if m := parseName(filepath.Base(path)); m.split == trainSplit && m.rest == "csv" {
			byRole[m.role] = path
		}
	}
	if byRole[inputRole] == "" {
		return "", ""
	}
	return byRole[inputRole], byRole[labelRole]
}

func readCSV(r *dataset.Request, path string) (*table.Table, error) {
	if _, err := sniff(r, path); err != nil { // in a directory, it was picked by its name alone
		return nil, err
	}
	in, err := r.Pool.Open(r.Ctx, path)
	if err != nil {
		return nil, err
	}
	in.OnProgress(func(done, total int64) { r.ReportProgress("reading "+in.Name, done, total) })
	t, err := table.ReadCSV(in, tableOptions(r))
	mayBeProse := r.Schema == nil && r.Label == "" && formatByName(path) == nil
	if err != nil && mayBeProse && r.Ctx.Err() == nil {
		if textName.MatchString(path) {
			return nil, fmt.Errorf("%s seems to be plain text%s. It is not a table: %w", in.Name, languageAdvice, err)
		}
		return nil, fmt.Errorf("%w%s", err, languageAdvice)
	} else if err != nil {
		return nil, err
	}
	if mayBeProse && len(t.Columns) == 1 && textName.MatchString(path) {
		t.Advice = "; it seems to be plain text" + languageAdvice
	} else if mayBeProse {
		t.Advice += languageAdvice
	}
	return t, nil
}
