package input

import (
	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// OtherTextColumns implements dataset.Texter.
func (t Table) OtherTextColumns(r *dataset.Request, label string) ([]string, error) {
	if r.Text != nil {
		return r.Text, nil
	}
	if usual := r.Schema.Tokenization.Columns; t.Find(usual[0]) >= 0 {
		return usual, nil
	}
	ignored := map[int]bool{t.Find(label): true}
	for _, name := range r.Ignore {
		ignored[t.Find(name)] = true
	}
	r.Tokenization = &tensor.Tokenization{} // so that it is chosen as for a pretrained model in training
	return t.chooseText(r, ignored)
}
