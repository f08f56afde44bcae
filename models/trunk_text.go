package models

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/task"
)

// TextTrunk is what a [Trunk] that reads token ids has besides.
type TextTrunk struct {
	// Vocabulary is the number of ids, and Context the most that it takes at once.
	Vocabulary, Context int
	// Language is true for a model that predicts the next token, and false for an encoder.
	Language bool
	// PoolerReLU is set if ReLU follows an encoder's layer before the classifier.
	PoolerReLU bool
	// PlainPooler, in a family whose pooler ends in a norm, gives the settings of config.json that leave it no activation.
	PlainPooler func(pooling string) map[string]any
	// Depth is the number of blocks, and DepthKey its key in config.json.
	Depth    int
	DepthKey string
	// Pooling names the ways in which [Trunk.Embedding] sums up the tokens, such as "mean" or "cls". Their results are joined.
	Pooling []string
	// DenseTables has the weights of any dense layers after that, by the folder that holds them.
	DenseTables map[string][]StoredWeight

	shape  transformer
	pooler pooler
	layers []sentenceLayer
}

// textNames holds a library's modules. Those after block are inside one. An empty one is absent.
type textNames struct {
	tokens, positions, types, norm string
	embeddingNorm, block           string
	query, key, value, joined      string
	queryNorm, keyNorm             string
	output, norm1                  string
	gate, expand, reduce, norm2    string
	// gateAndExpand holds both of those layers, in that order.
	gateAndExpand string
	// inputsFirst is set where kernels are stored as ours are, [inputs, outputs].
	inputsFirst bool
}

// newTextTrunk completes a trunk that has its library's names for the head.
func newTextTrunk(t *Trunk, s transformer, activation string, names textNames) (*Trunk, error) {
	const maxVocabulary, maxPositions = 1 << 20, 1 << 24
	if err := cmp.Or(
		checkSizes("depth", maxTrunkDepth, s.depth),
		checkSizes("widths and heads", maxTrunkWidth, s.width, s.hidden, s.heads, cmp.Or(s.groups, 1), cmp.Or(s.headSize, 1)),
		checkSizes("vocabulary", maxVocabulary, s.vocabulary, cmp.Or(s.types, 1)),
		checkSizes("number of positions", maxPositions, s.positions, s.positions-s.firstPosition, s.firstPosition+1),
	); err != nil {
		return nil, err
	}
	s.groups, s.activation = cmp.Or(s.groups, s.heads), activations[activation]
	switch {
	case s.headSize == 0 && s.width%s.heads != 0:
		return nil, fmt.Errorf("its %d heads do not divide its width of %d", s.heads, s.width)
	case s.heads%s.groups != 0:
		return nil, fmt.Errorf("its %d heads of keys do not divide its %d of queries", s.groups, s.heads)
	case s.epsilon <= 0:
		return nil, fmt.Errorf("its norms have the epsilon %v", s.epsilon)
	case s.activation == nil:
		return nil, fmt.Errorf("its activation is %.40q, not one of %v", activation, slices.Sorted(maps.Keys(activations)))
	}
	s.headSize = cmp.Or(s.headSize, s.width/s.heads)
	t.Width, t.Text.shape, t.Text.Pooling = s.width, s, []string{"mean"}
	t.Text.Vocabulary, t.Text.Context, t.Text.Language, t.Text.Depth = s.vocabulary, s.positions-s.firstPosition, s.causal, s.depth
	if t.DefaultTune, t.tunings = tuneHead, encoderTunings(s.width); s.causal {
		t.DefaultTune, t.tunings = tuneLoRA, languageTunings()
	}
	s.fillTable(t, names)
	return t, nil
}

func (s transformer) fillTable(t *Trunk, names textNames) {
	norm := func(scope, module string) {
		if t.store(scope+"/gamma", module+".weight", nil, s.width); !s.rmsNorm && !s.noOffset {
			t.store(scope+"/beta", module+".bias", nil, s.width)
		}
	}
	t.store("embedding/tokens", names.tokens+".weight", nil, s.vocabulary, s.width)
	if names.positions != "" {
		t.store("embedding/positions", names.positions+".weight", nil, s.positions, s.width)
	}
	if names.types != "" {
		t.store("embedding/types", names.types+".weight", nil, s.types, s.width)
	}
	if s.preNorm {
		norm("norm", names.norm)
	} else {
		norm("embedding/norm", names.norm)
	}
	if s.embeddingNorm {
		norm("embedding/norm", names.embeddingNorm)
	}
	if s.untied {
		t.store("output_table", t.Classifier+".weight", nil, s.vocabulary, s.width)
	}
	queries, keys := s.heads*s.headSize, s.groups*s.headSize
	for i := range s.depth {
		block, prefix := fmt.Sprintf("block%d/", i+1), fmt.Sprintf(names.block, i)
		dense := func(scope, module string, in, out int) {
			switch {
			case module == "":
				return
			case names.inputsFirst:
				t.store(block+scope+"/kernel", prefix+module+".weight", nil, in, out)
			default:
				t.store(block+scope+"/kernel", prefix+module+".weight", []int{1, 0}, out, in)
			}
			if t.offerAdapter(block+scope, in, out); !s.noBias || s.projectionBias && slices.Contains([]string{names.query, names.key, names.value}, module) {
				t.store(block+scope+"/bias", prefix+module+".bias", nil, out)
			}
		}
		dense("attention/query", names.query, s.width, queries)
		dense("attention/key", names.key, s.width, keys)
		dense("attention/value", names.value, s.width, keys)
		dense("attention/joined", names.joined, s.width, 3*s.width)
		dense("attention/output", names.output, queries, s.width)
		dense("gate", names.gate, s.width, s.hidden)
		dense("expand", names.expand, s.width, s.hidden)
		if names.gateAndExpand != "" {
			both := []string{TrunkScope + "/" + block + "gate/kernel", TrunkScope + "/" + block + "expand/kernel"}
			t.Table = append(t.Table, StoredWeight{prefix + names.gateAndExpand + ".weight", []int{2 * s.hidden, s.width}, both, []int{1, 0}})
		}
		dense("reduce", names.reduce, s.hidden, s.width)
		if s.headNorm {
			t.store(block+"attention/query_norm/gamma", prefix+names.queryNorm+".weight", nil, s.headSize)
			t.store(block+"attention/key_norm/gamma", prefix+names.keyNorm+".weight", nil, s.headSize)
		}
		if i > 0 || !s.embeddingNorm {
			norm(block+"norm1", prefix+names.norm1)
		}
		norm(block+"norm2", prefix+names.norm2)
	}
}

// textPass returns a pass over the input "tokens". The caller enters the trunk's scope afterwards.
func (t *Trunk) textPass(g *gb.Graph, language bool) (transformerPass, gb.Tensor) {
	switch {
	case t.Text == nil:
		g.Failf("a pretrained %s takes images, not text", t.Family)
	case t.Text.Language && !language:
		g.Failf("a pretrained %s is a language model, and has no features to classify", t.Family)
	case !t.Text.Language && language:
		g.Failf("a pretrained %s is an encoder, and does not predict the next token", t.Family)
	}
	ids := tokens(g, t.Family)
	if size, _ := g.Tokens(); size > t.Text.Vocabulary {
		g.Failf("the data has %d different tokens, but this %s knows %d; open it with the model's Tokenization",
			size, t.Family, t.Text.Vocabulary)
	}
	pass := transformerPass{transformer: t.Text.shape, adapters: t.declareAdapters(g)}
	if !language {
		pass.mask = g.Mask(tokensField)
	}
	return pass, ids
}

// LanguageModel trains a language model's trunk as [GPT] is trained, and has the same inputs and outputs.
func (t *Trunk) LanguageModel(g *gb.Graph, optimizer gb.Optimizer) gb.Spec {
	pass, ids := t.textPass(g, true)
	if g.Mode() != gb.Predict { // a trunk has no dropout, which would make the examples differ
		pass.distinct = findDistinctTokens(ids, g.Mask(tokensField))
	}
	scope := g.Enter(TrunkScope)
	x, table := pass.encode(ids, false)
	scope.Leave()
	return task.Language.Head(x, task.HeadOptions{Vocabulary: table, Optimizer: optimizer})
}
