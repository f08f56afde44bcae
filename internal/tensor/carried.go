package tensor

import "cmp"

// Carried names the columns of the training data whose values can be read out of a schema, or its tokenizer.
type Carried struct {
	// Categories are the columns of which every value is listed, the label's included.
	Categories []string `json:"categories,omitempty"`
	// Quantiles are the columns of which the least and the greatest value are stored, and some between.
	Quantiles []string `json:"quantiles,omitempty"`
	// Words are the columns of text. Unless the model is pretrained, its tokenizer holds their common words,
	// and its weights give the others away.
	Words []string `json:"words,omitempty"`
}

// CarriedBy lists them. The schema may be nil.
func CarriedBy(s *Schema) (c Carried) {
	if s == nil {
		return c
	}
	var measured []Column
	for _, column := range s.Columns {
		if column.Part == "" && column.Categories != nil {
			c.Categories = append(c.Categories, column.Name)
		} else if column.Quantiles != nil {
			measured = append(measured, column)
		}
	}
	if c.Quantiles = ColumnNames(measured); s.Classes != nil {
		c.Categories = append(c.Categories, cmp.Or(s.LabelName, "label"))
	}
	if t := s.Tokenization; t != nil {
		if c.Words = t.Columns; c.Words == nil {
			c.Words = []string{"text"}
		}
	}
	return c
}
