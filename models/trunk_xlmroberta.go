package models

// xlmRoBERTaTrunk builds XLM-RoBERTa (Conneau et al., 2020), which is RoBERTa with a vocabulary for a hundred languages.
func xlmRoBERTaTrunk(c trunkConfig) (*Trunk, error) {
	if c.Transformers != "xlm-roberta" {
		return nil, nil
	}
	c.Transformers = "roberta"
	t, err := bertTrunk(c)
	if err == nil {
		t.Class = "XLMRobertaForSequenceClassification"
	}
	return t, err
}
