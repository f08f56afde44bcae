package models

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	gb "github.com/graphtrain/graphtrain/graphbuild"
)

// TrunkScope is the scope of a [Trunk]'s variables, and so the pattern that freezes them or gives them their own rate.
const TrunkScope = "trunk"

// Family is a kind of pretrained network that [NewTrunk] builds.
type Family struct {
	Name string
	// About says which of its members are built, and from which library's files.
	About string
	// Example is the Hugging Face name of a member.
	Example string

	// build returns nil for a model of another family.
	build func(trunkConfig) (*Trunk, error)
}

// Families lists the kinds of pretrained networks for images.
func Families() []Family {
	return []Family{
		{"ResNet", "of 18 to 152 layers, from timm or transformers", "timm/resnet18.a1_in1k", resNetTrunk},
		{"ViT", "the vision transformer, from transformers or timm", "google/vit-base-patch16-224", viTTrunk},
		{"DINOv2", "small, base and large, from transformers", "facebook/dinov2-small", dinoV2Trunk},
	}
}

// TextFamilies lists those that read text.
func TextFamilies() []Family {
	return []Family{
		{"BERT", "to classify, with MiniLM, DistilBERT and RoBERTa", "sentence-transformers/all-MiniLM-L6-v2", bertTrunk},
		{"GPT-2", "a language model", "distilbert/distilgpt2", gpt2Trunk},
		{"Llama", "a language model, such as Llama 3.2 or SmolLM2", "HuggingFaceTB/SmolLM2-135M-Instruct", llamaTrunk},
		{"Qwen", "a language model, of version 2, 2.5 or 3", "Qwen/Qwen3-0.6B", qwenTrunk},
		{"XLM-RoBERTa", "to classify, in a hundred languages", "FacebookAI/xlm-roberta-base", xlmRoBERTaTrunk},
		{"ModernBERT", "to classify English texts of up to 8,192 tokens", "answerdotai/ModernBERT-base", modernBERTTrunk},
	}
}

// Trunk is the architecture of a pretrained network, without its classifier. Package pretrained finds its weights.
// Dropout and stochastic depth belong to the recipe that trained it, and are left out.
type Trunk struct {
	Family string
	// Width is the number of features.
	Width int
	// Size, if not 0, is the only height and width of image that it takes.
	Size int
	// Table pairs its variables with the tensors of the library that stored it.
	Table []StoredWeight
	// Classifier is that library's name for the last layer, which reads the features.
	Classifier string
	// Class, for transformers, is the class that has that layer, and Prefix is what it puts before the trunk's names.
	Class, Prefix string
	// Processor is the class that prepares its images in transformers, unless its files name another.
	Processor string
	// Modules, if set, turns a stored name into that of the module in memory, where transformers has renamed it.
	Modules *strings.Replacer
	// Extras, if set, matches the names of stored tensors that are no part of the trunk.
	Extras *regexp.Regexp
	// Adapters lists what [Trunk.WithAdapters] adds. Only a transformer has any.
	Adapters []Adapter
	// Text is nil for a model of images.
	Text *TextTrunk
	// DefaultTune is the way of tuning that suits it.
	DefaultTune string

	tunings        tunings
	smallest, rank int
	// embeddingWidth, if not 0, is how many of the first features are an image's vector.
	embeddingWidth int
	features       func(images gb.Tensor, with adapters) gb.Tensor
}

// StoredWeight is a tensor of a model's files.
type StoredWeight struct {
	Name  string
	Shape []int
	// Variables are the equal parts into which its first axis divides. Most tensors are one variable, and an unused one is none.
	Variables []string
	// Axes, if given, transposes each part: the variable's axis i is the stored axis Axes[i].
	Axes []int
}

// NewTrunk returns the architecture that a config.json of timm or transformers describes.
func NewTrunk(config []byte) (*Trunk, error) {
	c := trunkConfig{text: config}
	if err := json.Unmarshal(config, &c); err != nil {
		return nil, fmt.Errorf("config.json is damaged: %w; download or save it again", err)
	}
	if c.Timm == "" && c.Transformers == "" {
		return nil, errors.New(`config.json has neither timm's "architecture" nor transformers' "model_type"; ` +
			"give a model that one of them saved")
	}
	var examples []string
	reason := errors.New("no family has it")
	for _, family := range append(Families(), TextFamilies()...) {
		t, err := family.build(c)
		if t != nil && err == nil {
			err = c.checkCommon(t)
		}
		if t != nil && err == nil {
			t.Family = family.Name
			return t, nil
		}
		reason, examples = cmp.Or(err, reason), append(examples, family.Example)
	}
	return nil, fmt.Errorf("unsupported architecture %.80q: %w; choose a model like %s",
		cmp.Or(c.Timm, c.Transformers), reason, strings.Join(examples, ", "))
}

// Features maps normalised RGB images of shape [Batch, height, width, 3] to [Batch, Width], in the scope [TrunkScope].
func (t *Trunk) Features(images gb.Tensor) gb.Tensor {
	g := images.Graph()
	if t.Text != nil {
		g.Failf("a pretrained %s takes text, not images", t.Family)
	}
	if images.DType() != gb.Float32 || images.Rank() != 4 || images.Dim(3) != 3 {
		g.Failf("a pretrained %s needs Float32 colour images of shape [Batch, height, width, 3], but got %v", t.Family, images)
	}
	height, width := images.Dim(1), images.Dim(2)
	if t.Size != 0 && (height != t.Size || width != t.Size) {
		g.Failf("this %s takes only images of %d×%d pixels, but these are %d×%d; keep that size, or choose a family that takes any",
			t.Family, t.Size, t.Size, height, width)
	}
	if min(height, width) < t.smallest {
		g.Failf("this %s needs images of at least %d×%d pixels, but these are %d×%d", t.Family, t.smallest, t.smallest, height, width)
	}
	adapters := t.declareAdapters(g)
	defer g.Enter(TrunkScope).Leave()
	return g.Precompute(t.features(images, adapters))
}

// The methods below fill the table. Each takes our scope within the trunk, and then the library's module.

func (t *Trunk) store(variable, name string, axes []int, shape ...int) {
	t.Table = append(t.Table, StoredWeight{name, shape, []string{TrunkScope + "/" + variable}, axes})
}

func (t *Trunk) storeUnused(name string, shape ...int) {
	t.Table = append(t.Table, StoredWeight{Name: name, Shape: shape})
}

func (t *Trunk) storeConv(scope, module string, in, out, size int) {
	t.store(scope+"/kernel", module+".weight", []int{2, 3, 1, 0}, out, in, size, size)
}

// storeDense takes several scopes for layers that the library joins into one.
func (t *Trunk) storeDense(scopes []string, module string, in, out int) {
	kernel := StoredWeight{Name: module + ".weight", Shape: []int{len(scopes) * out, in}, Axes: []int{1, 0}}
	bias := StoredWeight{Name: module + ".bias", Shape: []int{len(scopes) * out}}
	for _, scope := range scopes {
		kernel.Variables = append(kernel.Variables, TrunkScope+"/"+scope+"/kernel")
		bias.Variables = append(bias.Variables, TrunkScope+"/"+scope+"/bias")
		t.offerAdapter(scope, in, out)
	}
	t.Table = append(t.Table, kernel, bias)
}

func (t *Trunk) storeLayerNorm(scope, module string, width int) {
	t.store(scope+"/gamma", module+".weight", nil, width)
	t.store(scope+"/beta", module+".bias", nil, width)
}

func (t *Trunk) storeBatchNorm(scope, module string, channels int) {
	t.storeLayerNorm(scope, module, channels)
	t.store(scope+"/moving_mean", module+".running_mean", nil, channels)
	t.store(scope+"/moving_variance", module+".running_var", nil, channels)
	t.storeUnused(module + ".num_batches_tracked")
}

// trunkConfig is a config.json, in which timm names an architecture and transformers a model type.
type trunkConfig struct {
	Timm         string                     `json:"architecture"`
	Arguments    map[string]json.RawMessage `json:"model_args"`
	Pool         string                     `json:"global_pool"`
	Transformers string                     `json:"model_type"`
	Causal       *bool                      `json:"is_causal"`
	Quantised    map[string]any             `json:"quantization_config"`
	Code         map[string]any             `json:"auto_map"`
	text         []byte
}

// checkCommon refuses the settings by which transformers changes a model of any family.
func (c trunkConfig) checkCommon(t *Trunk) error {
	switch {
	case len(c.Quantised) > 0:
		return errors.New("it has a quantization_config")
	case c.Code["AutoModel"] != nil || c.Code["AutoModelForCausalLM"] != nil:
		return errors.New("its auto_map names code of its own, which is never run")
	case c.Causal != nil:
		return checkSetting("is_causal", *c.Causal, t.Text != nil && t.Text.Language)
	}
	return nil
}

// timmArguments reads the changes to a timm architecture into the known ones, and refuses any other.
func (c trunkConfig) timmArguments(pool string, known map[string]any) error {
	if c.Pool != "" && c.Pool != pool {
		return fmt.Errorf("its global_pool is %.40q, not %q", c.Pool, pool)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Arguments)) {
		if name == "num_classes" || strings.HasSuffix(name, "drop_rate") || name == "drop_path_rate" {
			continue
		}
		if known[name] == nil {
			return fmt.Errorf("its model_args set %.40q", name)
		}
		if err := json.Unmarshal(c.Arguments[name], known[name]); err != nil {
			return fmt.Errorf("its model_args set %s: %w", name, err)
		}
	}
	return nil
}

// Limits far beyond any published network, which keep a damaged configuration from exhausting memory.
const (
	maxTrunkDepth = 256
	maxTrunkWidth = 1 << 15
)

func checkSizes(what string, most int, sizes ...int) error {
	if len(sizes) == 0 || slices.Min(sizes) < 1 || slices.Max(sizes) > most {
		return fmt.Errorf("its %s must be from 1 to %d", what, most)
	}
	return nil
}

func checkSetting[T comparable](name string, value, supported T) error {
	if value != supported {
		return fmt.Errorf("its %s is %#v, not %#v", name, value, supported)
	}
	return nil
}
