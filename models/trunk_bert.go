package models

import (
	"cmp"
	"encoding/json"
	"regexp"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

var bertNames = textNames{
	tokens: "embeddings.word_embeddings", positions: "embeddings.position_embeddings",
	types: "embeddings.token_type_embeddings", norm: "embeddings.LayerNorm",
	block: "encoder.layer.%d.",
	query: "attention.self.query", key: "attention.self.key", value: "attention.self.value",
	output: "attention.output.dense", norm1: "attention.output.LayerNorm",
	expand: "intermediate.dense", reduce: "output.dense", norm2: "output.LayerNorm",
}

var distilBERTNames = textNames{
	tokens: bertNames.tokens, positions: bertNames.positions, norm: bertNames.norm,
	block: "transformer.layer.%d.",
	query: "attention.q_lin", key: "attention.k_lin", value: "attention.v_lin",
	output: "attention.out_lin", norm1: "sa_layer_norm",
	expand: "ffn.lin1", reduce: "ffn.lin2", norm2: "output_layer_norm",
}

// encoderExtras matches the heads that an encoder may have been saved with, and its buffers.
var encoderExtras = regexp.MustCompile(
	`^(cls|lm_head|vocab_\w+|(pre_)?classifier|qa_outputs)\.|^embeddings\.(position|token_type)_ids$`)

// bertTrunk builds BERT (Devlin et al., 2019), of which MiniLM is a small one, and RoBERTa and DistilBERT.
func bertTrunk(c trunkConfig) (*Trunk, error) {
	s := struct {
		Vocabulary int     `json:"vocab_size"`
		Width      int     `json:"hidden_size"`
		Depth      int     `json:"num_hidden_layers"`
		Heads      int     `json:"num_attention_heads"`
		Hidden     int     `json:"intermediate_size"`
		Positions  int     `json:"max_position_embeddings"`
		Types      int     `json:"type_vocab_size"`
		Epsilon    float64 `json:"layer_norm_eps"`
		Activation string  `json:"hidden_act"`
		Padding    int     `json:"pad_token_id"`
		Embedding  string  `json:"position_embedding_type"`
		Decoder    bool    `json:"is_decoder"`
	}{30522, 768, 12, 12, 3072, 512, 2, 1e-12, "gelu", 1, "absolute", false}
	t := &Trunk{Classifier: "classifier", Extras: encoderExtras, Text: &TextTrunk{DepthKey: "num_hidden_layers"}}
	if c.Transformers == "distilbert" {
		return distilBERTTrunk(c, t)
	} else if c.Transformers != "bert" && c.Transformers != "roberta" {
		return nil, nil
	}
	err := json.Unmarshal(c.text, &s)
	if err := cmp.Or(err, checkSetting("position_embedding_type", s.Embedding, "absolute"),
		checkSetting("is_decoder", s.Decoder, false), checkSizes("token types", maxTrunkWidth, s.Types)); err != nil {
		return nil, err
	}
	shape := transformer{
		vocabulary: s.Vocabulary, width: s.Width, depth: s.Depth, heads: s.Heads, hidden: s.Hidden,
		positions: s.Positions, types: s.Types, epsilon: s.Epsilon,
	}
	t.Class, t.Prefix = "BertForSequenceClassification", "bert."
	t.Text.pooler = pooler{module: "bert.pooler.dense", activation: gb.Tensor.Tanh}
	if c.Transformers == "roberta" {
		t.Class, t.Prefix = "RobertaForSequenceClassification", "roberta."
		t.Text.pooler.module, t.Classifier, shape.firstPosition = "classifier.dense", "classifier.out_proj", s.Padding+1
	}
	return newTextTrunk(t, shape, s.Activation, bertNames)
}

func distilBERTTrunk(c trunkConfig, t *Trunk) (*Trunk, error) {
	s := struct {
		Vocabulary int    `json:"vocab_size"`
		Width      int    `json:"dim"`
		Depth      int    `json:"n_layers"`
		Heads      int    `json:"n_heads"`
		OtherHeads int    `json:"num_attention_heads"` // which transformers takes for the same
		Hidden     int    `json:"hidden_dim"`
		Positions  int    `json:"max_position_embeddings"`
		Activation string `json:"activation"`
	}{30522, 768, 6, 12, 0, 3072, 512, "gelu"}
	if err := json.Unmarshal(c.text, &s); err != nil {
		return nil, err
	}
	t.Class, t.Prefix = "DistilBertForSequenceClassification", "distilbert."
	t.Text = &TextTrunk{pooler: pooler{module: "pre_classifier", activation: gb.Tensor.Relu}, PoolerReLU: true, DepthKey: "n_layers"}
	return newTextTrunk(t, transformer{
		vocabulary: s.Vocabulary, width: s.Width, depth: s.Depth, heads: cmp.Or(s.OtherHeads, s.Heads), hidden: s.Hidden,
		positions: s.Positions, epsilon: 1e-12,
	}, s.Activation, distilBERTNames)
}
