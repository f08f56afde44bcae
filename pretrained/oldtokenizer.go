package pretrained

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/graphtrain/graphtrain/internal/tokenizer"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained/internal/hub"
)

// readTokenizer returns tokenizer.json, which it makes for an older model that has only its vocabulary.
func readTokenizer(ctx context.Context, repo *hub.Repo, source Source, trunk *models.Trunk) ([]byte, error) {
	file, err := repo.Read(ctx, tokenizer.File)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	absent := fmt.Errorf("%w; load the model's tokenizer with transformers' AutoTokenizer, and save it beside the model", err)
	config := struct {
		Class       string `json:"tokenizer_class"`
		SplitsWords bool   `json:"do_basic_tokenize"`
	}{strings.NewReplacer("ForSequenceClassification", "Tokenizer", "LMHeadModel", "Tokenizer").Replace(trunk.Class), true}
	added, err := repo.ReadOptional(ctx, "added_tokens.json")
	if err := cmp.Or(err, source.decode(hub.ConfigFile, &config), source.decode(tokenizerConfigFile, &config)); err != nil {
		return nil, err
	}
	switch class := strings.TrimSuffix(strings.TrimPrefix(config.Class, "Distil"), "Fast"); {
	case strings.Contains(string(added), ":") || !config.SplitsWords:
		return nil, absent
	case class == "BertTokenizer":
		file, err = repo.Read(ctx, tokenizer.VocabularyFile)
		file = tokenizer.FromVocabulary(file)
	case class == "RobertaTokenizer" || class == "GPT2Tokenizer":
		tokens, first := repo.Read(ctx, tokenizer.TokensFile)
		merges, second := repo.Read(ctx, tokenizer.MergesFile)
		file, err = tokenizer.FromMerges(tokens, merges, class == "RobertaTokenizer"), cmp.Or(first, second)
	default:
		return nil, absent
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, absent
	}
	return file, err
}
