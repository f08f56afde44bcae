package pretrained

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
)

const (
	tokenizerConfigFile = "tokenizer_config.json"
	specialTokensFile   = "special_tokens_map.json"
	templateFile        = "chat_template.jinja"
	generationFile      = "generation_config.json"
	// sentence-transformers keeps the encoder's settings in the first of these, and the prompts in the second.
	encoderFile, promptsFile = "sentence_bert_config.json", "config_sentence_transformers.json"

	// plainTokenizer is the class that takes a tokenizer.json as it is. Most others keep only its vocabulary.
	plainTokenizer = "PreTrainedTokenizerFast"
)

func (m *Model) isLanguageModel() bool { return m.trunk.Text != nil && m.trunk.Text.Language }

func openText(ctx context.Context, repo *hub.Repo, source Source, trunk *models.Trunk) (*Model, error) {
	var err error
	if source.Preprocessor, err = repo.ReadOptional(ctx, tokenizerConfigFile); err != nil {
		return nil, err
	}
	file, err := readTokenizer(ctx, repo, source, trunk)
	if err != nil {
		return nil, err
	}
	if err := source.addFiles(ctx, repo, trunk); err != nil {
		return nil, err
	}
	m, err := New(source)
	if err != nil {
		return nil, err
	}
	t := m.Tokenization
	settings, err := m.tokenizerSettings()
	if err == nil {
		err = tensor.SetTokenizer(t, settings.Apply(file))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.Name, err)
	}
	if t.Vocabulary > m.trunk.Text.Vocabulary {
		return nil, fmt.Errorf("%s: %s has %d tokens, but config.json has room for %d; save the model and its own tokenizer together",
			source.Name, tokenizer.File, t.Vocabulary, m.trunk.Text.Vocabulary)
	}
	if parsed, _ := tensor.TokenizerOf(t); t.Language {
		t.Start, _ = parsed.Framing()
		err = m.readChat()
	}
	return m, err
}

// readChat gives the Tokenization the model's chat template, if it has one.
func (m *Model) readChat() error {
	settings, err := m.tokenizerConfig()
	if err != nil {
		return err
	}
	c := &tensor.Chat{Tokens: map[string]string{}}
	var named []struct{ Name, Template string }
	for key, value := range settings {
		var token struct{ Content string }
		text, _ := json.Marshal(value) // it came from JSON
		if key == "chat_template" && json.Unmarshal(text, &c.Template) != nil {
			_ = json.Unmarshal(text, &named) // anything else is no template
		} else if strings.HasSuffix(key, "_token") && (json.Unmarshal(text, &token.Content) == nil || json.Unmarshal(text, &token) == nil) {
			c.Tokens[key] = token.Content
		}
	}
	for _, one := range named {
		if one.Name == "default" {
			c.Template = one.Template
		}
	}
	if c.Template = cmp.Or(m.Source.Files[templateFile], c.Template); c.Template != "" {
		m.Tokenization.Chat = c
	}
	return nil
}

// addFiles reads those of Files that the model has.
func (s *Source) addFiles(ctx context.Context, repo *hub.Repo, trunk *models.Trunk) error {
	s.Files = map[string]string{}
	var failure error
	add := func(file string) ([]byte, error) {
		text, err := repo.ReadOptional(ctx, file)
		if failure = err; text != nil {
			s.Files[file] = string(text)
		}
		return text, err
	}
	files := []string{specialTokensFile, templateFile, generationFile}
	if !trunk.Text.Language {
		_ = trunk.ReadModules(add) // New reports what is wrong with them
		if files = files[:1]; s.Files[models.ModulesFile] != "" {
			files = append(files, encoderFile, promptsFile)
		}
	}
	for i := 0; i < len(files) && failure == nil; i++ {
		_, _ = add(files[i])
	}
	return failure
}

// file returns nil for one that the model lacks.
func (s Source) file(name string) []byte {
	if text, found := s.Files[name]; found {
		return []byte(text)
	}
	return map[string][]byte{hub.ConfigFile: s.Config, tokenizerConfigFile: s.Preprocessor}[name]
}

// decode leaves the settings as they are if the model lacks the file.
func (s Source) decode(name string, settings any) error {
	if text := s.file(name); len(text) > 0 {
		if err := json.Unmarshal(text, settings); err != nil {
			return fmt.Errorf("%s is damaged: %w; download or save it again", name, err)
		}
	}
	return nil
}

// tokenIDs is one id, or a list of them.
type tokenIDs []int32

func (ids *tokenIDs) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && string(text) != "null" {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]int32)(ids))
}

// describeText gives the model all of a Tokenization but its tokenizer, and an encoder its pooling.
func (m *Model) describeText() error {
	t := &data.Tokenization{Context: m.trunk.Text.Context, Language: m.isLanguageModel()}
	m.Tokenization = t
	if !t.Language {
		return m.trunk.ReadModules(func(name string) ([]byte, error) { return m.Source.file(name), nil })
	}
	for _, file := range []string{hub.ConfigFile, generationFile} {
		var settings struct {
			End tokenIDs `json:"eos_token_id"`
		}
		if err := m.Source.decode(file, &settings); err != nil {
			return err
		}
		for _, id := range settings.End {
			if id >= 0 && int(id) < m.trunk.Text.Vocabulary && !slices.Contains(t.End, id) {
				t.End = append(t.End, id)
			}
		}
	}
	return nil
}

func isPlainTokenizer(class string) bool {
	return class == plainTokenizer || class == "TokenizersBackend"
}

// tokenizerSettings gathers what the other files say about the tokenizer, and sets the length that they state for an encoder.
func (m *Model) tokenizerSettings() (tokenizer.Settings, error) {
	var (
		config struct {
			tokenizer.Settings
			Class        string  `json:"tokenizer_class"`
			Length       float64 `json:"model_max_length"`
			CutSide      string  `json:"truncation_side"`
			SplitSpecial bool    `json:"split_special_tokens"`
		}
		encoder struct {
			Length    float64        `json:"max_seq_length"`
			Lowercase bool           `json:"do_lower_case"`
			Output    string         `json:"module_output_name"`
			Arguments map[string]any `json:"processing_kwargs"`
		}
		sentence struct {
			Prompts map[string]string `json:"prompts"`
			Default string            `json:"default_prompt_name"`
			Width   int               `json:"truncate_dim"`
		}
	)
	source, t := m.Source, m.Tokenization
	err := cmp.Or(source.decode(tokenizerConfigFile, &config), source.decode(encoderFile, &encoder), source.decode(promptsFile, &sentence))
	refuse := func(file, setting string) {
		err = cmp.Or(err, fmt.Errorf("%s sets %s, which is not supported; remove it from a copy, or choose another model", file, setting))
	}
	switch {
	case config.SplitSpecial:
		refuse(tokenizerConfigFile, "split_special_tokens")
	case config.CutSide == "left" && !t.Language:
		refuse(tokenizerConfigFile, "truncation_side to left")
	case encoder.Output == "sentence_embedding":
		refuse(encoderFile, "module_output_name to a vector of the encoder's own")
	case len(encoder.Arguments) > 0:
		refuse(encoderFile, "processing_kwargs")
	case sentence.Width != 0:
		refuse(promptsFile, "truncate_dim")
	}
	length := cmp.Or(encoder.Length, config.Length)
	if !t.Language && length >= 1 && (length < float64(t.Context) || source.file(models.ModulesFile) != nil) {
		t.MaxLength = int(min(length, float64(t.Context)))
	}
	settings := config.Settings
	if isPlainTokenizer(config.Class) {
		settings = tokenizer.Settings{Added: settings.Added}
	}
	settings.Prompt, settings.LowerFirst = sentence.Prompts[sentence.Default], encoder.Lowercase
	return settings, err
}

// usualSpecialTokens are the spellings that the classes of tokenizers assume where their settings name none.
var usualSpecialTokens = map[string][]string{
	"pad_token": {"[PAD]", "<pad>"}, "cls_token": {"[CLS]", "<s>"}, "sep_token": {"[SEP]", "</s>"}, "mask_token": {"[MASK]", "<mask>"},
	"unk_token": {"[UNK]", "<unk>", tokenizer.EndToken}, "bos_token": {"<s>", tokenizer.EndToken}, "eos_token": {"</s>", tokenizer.EndToken},
}

// tokenizerConfig returns the tokenizer's settings, with the special tokens that its class assumes.
func (m *Model) tokenizerConfig() (map[string]any, error) {
	parsed, err := tensor.TokenizerOf(m.Tokenization)
	if err != nil {
		return nil, err
	}
	var source map[string]json.RawMessage
	if err := cmp.Or(m.Source.decode(specialTokensFile, &source), m.Source.decode(tokenizerConfigFile, &source)); err != nil {
		return nil, err
	}
	config := map[string]any{}
	if !isPlainTokenizer(strings.Trim(string(source["tokenizer_class"]), `"`)) {
		for role, spellings := range usualSpecialTokens {
			if i := slices.IndexFunc(spellings, parsed.IsSpecial); i >= 0 {
				config[role] = spellings[i]
			}
		}
	}
	for key, value := range source {
		if !strings.HasSuffix(key, "name_or_path") && !strings.HasSuffix(key, "_file") { // paths on the machine that saved it
			config[key] = value
		}
	}
	return config, nil
}

// tokenizerFiles make transformers split a text exactly as training did.
func (m *Model) tokenizerFiles() (map[string]any, error) {
	t := m.Tokenization
	config, err := m.tokenizerConfig()
	if err != nil {
		return nil, err
	}
	config["tokenizer_class"], config["model_input_names"] = plainTokenizer, []string{"input_ids", "attention_mask"}
	if !t.Language {
		config["padding_side"], config["model_max_length"] = "right", cmp.Or(t.MaxLength, t.Context)
	}
	files := map[string]any{tokenizer.File: tensor.TokenizerFile(t), tokenizerConfigFile: config}
	if t.ByWords {
		files[tokenizer.File], config["add_prefix_space"] = tokenizer.ByWords(tensor.TokenizerFile(t)), true
		config["joined_words"] = t.Joined // which only graphtrain reads
	}
	for _, name := range []string{templateFile, generationFile} {
		if text := m.Source.file(name); text != nil {
			files[name] = text
		}
	}
	return files, nil
}
