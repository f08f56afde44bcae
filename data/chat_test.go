package data

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tokenizer"
)

// chatOptions have a token for each byte, and a template that names each speaker by a letter.
func chatOptions(t *testing.T) Options {
	language := &Tokenization{Language: true, End: []int32{256}, Context: 40, Chat: &tensor.Chat{
		Template: "{% for m in messages %}{{ m.role[0] }}>{{ m.content }}<|endoftext|>{% endfor %}{{ 'a>' if add_generation_prompt }}",
	}}
	require.NoError(t, tensor.SetTokenizer(language, tokenizer.Bytes(true)))
	return Options{Task: "language", Tokenization: language, EvalSplit: -1}
}

// spellExamples writes the end token as $, and what is learned in brackets.
func spellExamples(t *testing.T, source Source) (all []string) {
	for index := range source.Len() {
		ids, next := tokensOf(t, source, index, "tokens"), tokensOf(t, source, index, "next_tokens")
		text := string(ids[0])
		for i, id := range next {
			if id >= 0 {
				text += "[" + string(id) + "]"
			} else if i+1 < len(ids) {
				text += string(ids[i+1])
			}
		}
		all = append(all, strings.NewReplacer("][", "", string(rune(256)), "$").Replace(text))
	}
	return all
}

func TestEveryFormOfAConversationGivesTheSameTokens(t *testing.T) {
	const system, user, answer = `{"role": "system", "content": "S"}`, `{"role": "user", "content": "I\nC"}`, `{"role": "assistant", "content": "R"}`
	type message struct {
		Role    string `parquet:"role"`
		Content string `parquet:"content"`
	}
	var columnar bytes.Buffer
	require.NoError(t, parquet.Write(&columnar, []struct {
		Messages []message `parquet:"messages,list"`
	}{{[]message{{"system", "S"}, {"user", "I\nC"}, {"assistant", "R"}}}}))
	for name, contents := range (files{
		"messages.jsonl": `{"id": 1, "prompt": "I", "messages": [` + system + "," + user + "," + answer + `]}`,
		"sharegpt.json":  `[{"system": "S", "conversations": [{"from": "human", "value": "I\nC"}, {"from": "gpt", "value": "R"}]}]`,
		"alpaca.json":    `[{"system": "S", "instruction": "I", "input": "C", "output": "R"}]`,
		"dolly.jsonl":    `{"system": "S", "instruction": "I", "context": "C", "response": "R", "category": "qa"}`,
		"lists.jsonl":    `{"prompt": [` + system + "," + user + `], "completion": [` + answer + `]}`,
		"pairs.csv":      "system,prompt,completion\nS,\"I\nC\",R\n",
		"t.parquet":      columnar.String(),
	}) {
		path := writeFile(t, name, contents)
		set := open(t, path, chatOptions(t))
		assert.Equal(t, []string{"s>S$u>I\nC$a>[R$]"}, spellExamples(t, set.Train), name)
		assert.Equal(t, "S", set.Train.Schema().Tokenization.Chat.System, name)

		prompts, _, err := ReadPrompts(t.Context(), []string{path}, set.Train.Schema(), Options{})
		require.NoError(t, err, name)
		require.Len(t, prompts, 1, name)
		require.Len(t, prompts[0].History, 1, name)
		assert.Equal(t, []string{"S", "I\nC"}, []string{prompts[0].History[0].Content, prompts[0].Text}, name)
	}
}

func TestTheTemplateIsLeftOutWhereTheTextIsWrittenOutAlready(t *testing.T) {
	raw := chatOptions(t)
	raw.Raw = true
	for contents, c := range map[string]struct {
		options Options
		want    string
	}{
		"prompt,completion\nQ,R\n":                  {raw, "Q[R$]"},
		"prompt,completion\nu>Q<|endoftext|>a>,R\n": {chatOptions(t), "u>Q$a>[R$]"},
		"text,id\nQR,1\n":                           {chatOptions(t), "Q[R$]"},
	} {
		set := open(t, writeFile(t, "t.csv", contents), c.options)
		assert.Equal(t, []string{c.want}, spellExamples(t, set.Train))
		assert.Nil(t, set.Train.Schema().Tokenization.Chat, "it is to be spoken to as it was trained")
	}
}

func TestALongConversationIsCutAndABadOneIsNamed(t *testing.T) {
	const turn = `{"role": "user", "content": "Q"}, {"role": "assistant", "content": "R"}`
	path := writeFile(t, "t.jsonl", `{"messages": [`+turn+","+turn+","+turn+"]}\n"+`{"messages": [{"role": "user", "content": "Q"}]}`)
	options := chatOptions(t)
	_, err := Open(t.Context(), path, options)
	require.ErrorContains(t, err, "t.jsonl:2: the conversation has no answer to learn")
	options.SkipBad, options.MaxLength = true, 15
	set := open(t, path, options)
	assert.Equal(t, []string{"u>Q$a>[R$]u>Q$a>[R$]"}, spellExamples(t, set.Train))
	assert.Contains(t, notes(set), "cut 1 of the 1 training text to 15 tokens")
	assert.Contains(t, notes(set), "4 tokens to predict")
}

func TestALanguageModelsRowsAreSplitLikeAnyOthers(t *testing.T) {
	table := "text,author\n"
	for i := range 60 { // each text is there twice, and makes two examples
		table += fmt.Sprintf("%s,author %d\n", strings.Repeat(string(rune('0'+i%30)), 6)+"z", i%30/3)
	}
	path, options := writeFile(t, "t.csv", table), Options{Task: "language", Tokenizer: "bytes", MaxLength: 4}
	texts := func(source Source) (found []int32) {
		for i := range source.Len() {
			found = append(found, tokensOf(t, source, i, "tokens")[1]-'0')
		}
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	apart := func(train, test Source) {
		assert.Len(t, slices.Concat(texts(train), texts(test)), 30)
		assert.Equal(t, 120, train.Len()+test.Len())
	}
	set := open(t, path, options)
	apart(set.Train, set.Eval)
	assert.Len(t, set.Groups, set.Eval.Len())

	byAuthor := options
	byAuthor.SplitBy = "author"
	held := texts(open(t, path, byAuthor).Eval)
	first := held[0] / 3 * 3
	assert.Equal(t, []int32{first, first + 1, first + 2}, held)

	folded := options
	folded.Folds = 3
	set = open(t, path, folded)
	require.Len(t, set.Folds, 3)
	for _, f := range set.Folds {
		apart(Subset(set.Train, f.Train), Subset(set.Train, f.Test))
	}
	_, err := Open(t.Context(), writeFile(t, "t.txt", table), folded)
	require.ErrorContains(t, err, "--folds and --split-by need rows")

	options.EvalData = writeFile(t, "test.csv", "text,author\n111111z,a\nxxxxxxz,b\n")
	assert.Equal(t, []int32{'x' - '0'}, texts(open(t, path, options).Eval))
}
