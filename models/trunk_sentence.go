package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// ModulesFile lists the steps by which sentence-transformers turns an encoder's tokens into one vector.
const ModulesFile = "modules.json"

// poolings map states, [Batch, length, width], and their mask to [Batch, width]. The names are sentence-transformers'.
var poolings = map[string]func(x, mask gb.Tensor) gb.Tensor{
	"mean": func(x, mask gb.Tensor) gb.Tensor { return weightedSum(x, sharesOfTokens(mask)) },
	"mean_sqrt_len_tokens": func(x, mask gb.Tensor) gb.Tensor {
		return weightedSum(x, sharesOfTokens(mask).Sqrt())
	},
	"cls": func(x, _ gb.Tensor) gb.Tensor { return firstPosition(x).Reshape(gb.Batch, x.Dim(2)) },
	"max": func(x, mask gb.Tensor) gb.Tensor { return mask.Expand(2).Where(x, x.Graph().Float(-1e9)).Max(1) },
}

var denseActivations = map[string]func(gb.Tensor) gb.Tensor{
	"Identity": func(x gb.Tensor) gb.Tensor { return x }, "Tanh": gb.Tensor.Tanh, "ReLU": gb.Tensor.Relu, "GELU": gb.Tensor.Gelu,
}

// sentenceLayer is a dense layer after the pooling. With no units it scales each vector to a length of 1 instead.
type sentenceLayer struct {
	nn.Dense
	activation func(gb.Tensor) gb.Tensor
}

// ReadModules gives an encoder the pooling and the layers of its [ModulesFile], if it has one.
// read returns one of the model's files, or nil if that is absent.
func (t *Trunk) ReadModules(read func(file string) ([]byte, error)) error {
	var modules []struct{ Path, Type string }
	if text, err := read(ModulesFile); text == nil || err != nil {
		return err
	} else if err := json.Unmarshal(text, &modules); err != nil {
		return fmt.Errorf("%s is damaged: %w; download or save it again", ModulesFile, err)
	}
	width := t.Width
	for i, module := range modules {
		kind, file := strings.TrimPrefix(path.Ext(module.Type), "."), path.Join(module.Path, "config.json")
		var settings []byte
		var err error
		if kind == "Pooling" || kind == "Dense" {
			if settings, err = read(file); err != nil {
				return err
			} else if settings == nil {
				return fmt.Errorf("%s lists a module, but there is no %.80q; download or save the model again", ModulesFile, file)
			}
		}
		switch known := strings.HasPrefix(module.Type, "sentence_transformers."); {
		case known && i == 0 && kind == "Transformer" && module.Path == "":
		case known && i == 1 && kind == "Pooling":
			t.Text.Pooling, err = readPooling(settings)
			width *= len(t.Text.Pooling)
		case known && i > 1 && kind == "Dense":
			width, err = t.readDense(settings, module.Path, width)
		case known && i > 1 && kind == "Normalize":
			t.Text.layers = append(t.Text.layers, sentenceLayer{})
		default:
			return fmt.Errorf("%s has the module %.80q in place %d; choose a model with a Transformer, a Pooling, "+
				"and then only Dense and Normalize", ModulesFile, module.Type, i+1)
		}
		if err != nil {
			return fmt.Errorf("%s: %w; choose another model", file, err)
		}
	}
	return nil
}

func readPooling(text []byte) (modes []string, err error) {
	var settings map[string]any
	if err := json.Unmarshal(text, &settings); err != nil {
		return nil, err
	}
	switch given := settings["pooling_mode"].(type) {
	case string:
		modes = []string{given}
	case []any:
		for _, mode := range given {
			modes = append(modes, fmt.Sprint(mode))
		}
	default: // older files have a key for each, and this order
		for _, mode := range []string{"cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"} {
			if key := "pooling_mode_" + mode; cmp.Or(settings[key], settings[key+"_token"], settings[key+"_tokens"]) == true {
				modes = append(modes, mode)
			}
		}
	}
	if i := slices.IndexFunc(modes, func(mode string) bool { return poolings[mode] == nil }); i >= 0 {
		return nil, fmt.Errorf("its pooling_mode %.40q is not supported", modes[i])
	}
	if modes == nil {
		modes = []string{"mean"}
	}
	return modes, cmp.Or(checkSizes("number of pooling modes", len(poolings), len(modes)),
		checkSetting("include_prompt", settings["include_prompt"] != false, true))
}

// readDense returns the width of the layer's output.
func (t *Trunk) readDense(text []byte, dir string, width int) (int, error) {
	const vector = "sentence_embedding"
	s := struct {
		In         int    `json:"in_features"`
		Out        int    `json:"out_features"`
		Bias       bool   `json:"bias"`
		Activation string `json:"activation_function"`
		Residual   bool   `json:"use_residual"`
		From       string `json:"module_input_name"`
		To         string `json:"module_output_name"`
	}{Bias: true, Activation: "torch.nn.Tanh", From: vector, To: vector}
	err := json.Unmarshal(text, &s)
	activation := denseActivations[strings.TrimPrefix(path.Ext(s.Activation), ".")]
	if activation == nil {
		err = fmt.Errorf("its activation_function %.80q is not supported", s.Activation)
	}
	if err := cmp.Or(err, checkSetting("in_features", s.In, width), checkSizes("out_features", maxTrunkWidth, s.Out),
		checkSetting("use_residual", s.Residual, false), checkSetting("module_input_name", s.From, vector),
		checkSetting("module_output_name", s.To, vector)); err != nil {
		return 0, err
	}
	scope := fmt.Sprintf("%s/dense%d/", TrunkScope, len(t.Text.layers)+1)
	table := []StoredWeight{{"linear.weight", []int{s.Out, s.In}, []string{scope + "kernel"}, []int{1, 0}}}
	if s.Bias {
		table = append(table, StoredWeight{"linear.bias", []int{s.Out}, []string{scope + "bias"}, nil})
	}
	if t.Text.DenseTables == nil {
		t.Text.DenseTables = map[string][]StoredWeight{}
	}
	t.Text.DenseTables[dir] = append(t.Text.DenseTables[dir], table...)
	t.Text.layers = append(t.Text.layers, sentenceLayer{nn.Dense{Units: s.Out, NoBias: !s.Bias}, activation})
	return s.Out, nil
}

// Embedding maps an encoder's input, "tokens", to a vector for each text, as sentence-transformers does.
// Without [Trunk.ReadModules] that is the mean over the text. For the input "image", it is the pooled output or the class token.
func (t *Trunk) Embedding(g *gb.Graph) gb.Tensor {
	if t.Text == nil {
		return t.Features(g.Data("image")).Slice(1, 0, cmp.Or(t.embeddingWidth, t.Width))
	}
	pass, ids := t.textPass(g, false)
	defer g.Enter(TrunkScope).Leave()
	return g.Precompute(t.Text.embed(pass, ids, t.Text.layers))
}

// MeanFeatures is [Trunk.Embedding], with each vector brought to a mean of 0 and a variance of 1.
// That suits a frozen trunk, which then runs once for each text.
func (t *Trunk) MeanFeatures(g *gb.Graph) gb.Tensor {
	pass, ids := t.textPass(g, false)
	defer g.Enter(TrunkScope).Leave()
	layers := t.Text.layers
	if last := len(layers) - 1; last >= 0 && layers[last].Units == 0 { // the length makes no difference here
		layers = layers[:last]
	}
	x := t.Text.embed(pass, ids, layers)
	x = x.Sub(x.Mean(1).Expand(1))
	return g.Precompute(x.Mul(x.Square().Mean(1).AddScalar(1e-12).Rsqrt().Expand(1)))
}

func (t *TextTrunk) embed(pass transformerPass, ids gb.Tensor, layers []sentenceLayer) gb.Tensor {
	states, _ := pass.encode(ids, slices.Equal(t.Pooling, []string{"cls"}))
	x := poolings[t.Pooling[0]](states, pass.mask)
	for _, mode := range t.Pooling[1:] {
		x = x.Concat(1, poolings[mode](states, pass.mask))
	}
	for i, layer := range layers {
		if layer.Units == 0 {
			x = x.Mul(x.Square().Sum(1).AddScalar(1e-24).Rsqrt().Expand(1))
		} else {
			x = layer.activation(layer.Apply(fmt.Sprint("dense", i+1), x))
		}
	}
	return x
}
