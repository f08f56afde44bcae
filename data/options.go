package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

const (
	maxCacheMB   = 1 << 22
	maxImageSide = 4096
	maxFolds     = 100
	// The fewest tokens leave room for a text beside its special tokens.
	fewestTokens, maxTokens = 4, 1 << 16
)

// Options says how to read files. The zero value works everything out from the files themselves.
type Options struct {
	// EvalData is a source of test examples, to use instead of the data's own.
	EvalData string `json:"eval_data,omitempty"`
	// EvalSplit is the share held out for testing when there is no test set. 0 means 0.1, and a negative number none.
	EvalSplit float64 `json:"eval_split,omitempty"`
	// SplitBy names a column of a table by which that share is held out: the latest rows if it holds dates or counts
	// time, and otherwise whole groups. By default it is the table's column of dates, if any; "none" takes a random share.
	SplitBy string `json:"split_by,omitempty"`
	// Folds, from 2 up, gives the set that many Folds in place of a test set. 1 always holds out a test set.
	Folds int `json:"folds,omitempty"`
	// FoldsUpTo, if Folds is 0 and this is not, has a model learn from every example where that costs little: a split by time
	// becomes a fold, and a table, texts or a pretrained model's images get five if there are at most this many examples.
	FoldsUpTo int `json:"folds_up_to,omitempty"`
	// Seed picks the examples that are held out.
	Seed uint64 `json:"seed,omitempty"`

	// Label names the column, TFRecord feature or .npz array that holds the labels. It may list several columns, as "width,height".
	Label string `json:"label,omitempty"`
	// Input names the column of photos, or the TFRecord feature or .npz array that holds the images or features.
	Input string `json:"input,omitempty"`
	// Images is the folder of the photos that a table names. The default is the table's own.
	Images string `json:"images,omitempty"`
	// Task is "classification", "multilabel", "regression", "tagging", "language" to learn a text's next tokens, or empty to guess from the labels.
	Task string `json:"task,omitempty"`
	// Classes names the labels 0, 1, 2 and so on.
	Classes []string `json:"classes,omitempty"`

	// Horizon asks for a forecast of that many steps. Series names the columns that tell a table's series apart.
	// Folds then counts the backtests' models, and SplitBy names the column of times.
	Horizon int      `json:"horizon,omitempty"`
	Series  []string `json:"series,omitempty"`

	// ImageHeight and ImageWidth are the size that images are resized to.
	ImageHeight int `json:"image_height,omitempty"`
	ImageWidth  int `json:"image_width,omitempty"`
	// Channels is 1 for grey or 3 for colour. 0 means 3 if any image is stored in colour.
	Channels int `json:"channels,omitempty"`
	// Preprocessing prepares images as a pretrained model expects them, and gives "image" its size, mean and deviation.
	Preprocessing *Preprocessing `json:"preprocessing,omitempty"`

	// Text names a table's columns of text, which are otherwise guessed. A language model learns the last, given the others.
	Text []string `json:"text,omitempty"`
	// MaxLength is the most tokens in an example. 0 follows the model and the data.
	MaxLength int `json:"max_length,omitempty"`
	// QuickText is for a model that reads long texts cheaply. They are then cut to 2,048 tokens, and not to 512.
	// Up to ten times FoldsUpTo texts then also get one fold in place of a test set, so that the model learns from all.
	QuickText bool `json:"quick_text,omitempty"`
	// Tokenizer is "characters" or "bytes", for a language model that has no Tokenization yet.
	// The default is characters, unless there are more than 1,000 kinds.
	Tokenizer string `json:"tokenizer,omitempty"`
	// Tokenization splits text as a pretrained model or another run expects it. Without it, one is made from the data.
	Tokenization *Tokenization `json:"-"`
	// Raw learns prompts and completions as they are written, without the model's chat template.
	Raw bool `json:"raw,omitempty"`

	// Ignore lists columns of a table to leave out.
	Ignore []string `json:"ignore,omitempty"`
	// Include lists columns of a table to keep, although they restate the label.
	Include []string `json:"include,omitempty"`
	// Categorical lists columns of a table that hold categories even where they look like numbers.
	Categorical []string `json:"categorical,omitempty"`
	// Decimal is a table's decimal mark, "." or ",", for files whose numbers could be read both ways.
	Decimal string `json:"decimal,omitempty"`
	// DateOrder is "dmy", "mdy" or "ymd", for a table whose dates could be read in more than one way.
	DateOrder string `json:"date_order,omitempty"`
	// Header says whether a table's first row names its columns. nil works that out.
	Header *bool `json:"header,omitempty"`
	// Sheet names the sheet to read, of a workbook that has several.
	Sheet string `json:"sheet,omitempty"`

	// SkipBad leaves out damaged examples, and counts them in the notes, instead of failing.
	SkipBad bool `json:"skip_bad,omitempty"`
	// CheckAll checks every example on opening, however much data there is. SkipBad does that too.
	CheckAll bool `json:"-"`
	// CacheMB is the most memory, in MiB, that holds examples. 0 means 1,024, and a negative number none.
	CacheMB int `json:"cache_mb,omitempty"`

	// Schema is that of a trained run. Files are then read with its classes and preprocessing, as resuming needs.
	Schema *Schema `json:"-"`
	// Progress, if set, is told about slow work such as a download, from one goroutine at a time.
	// total is 0 or less where it is not known.
	Progress func(what string, done, total int64) `json:"-"`
}

// Flags declares the options' flags: those that make a schema and a split, and those that matter to any reading.
// Check judges the values. A run stores them all in its Origin, and compares the data that they give. It is for package cli.
func (o *Options) Flags() setting.Groups {
	flag := func(name string, value *setting.Value, help string) setting.Setting {
		return setting.New(name, value, setting.MayDiffer, help)
	}
	text, names := setting.Text, setting.Names
	return setting.Groups{
		"training": {
			flag("eval-data", setting.Path(&o.EvalData), "`path` of the test examples (default: the data's own split)"),
			flag("eval-split", setting.NotNegative(&o.EvalSplit).ZeroAs(-1),
				"`share` to hold out as the test set if the data has none; 0 trains on everything (default 0.1)"),
			flag("split-by", text(&o.SplitBy),
				"hold out the latest rows by this `column` of dates, or its whole groups; none for a random share (default: the table's dates)"),
			flag("folds", setting.Whole(&o.Folds, 1, maxFolds),
				"cross-validate in this many folds, then learn from every example; 1 holds out a test set (default: 5 for small data)"),
			flag("include", names(&o.Include), "`columns` to keep, although they restate the label"),
			flag("task", text(&o.Task).Offering(task.Names()...),
				words.Or(task.Names())+" (default: guessed from the labels)"),
			flag("horizon", setting.AtLeast(&o.Horizon, 1), "forecast the label for this many `steps` of the table's time"),
			flag("series", names(&o.Series), "`columns` that tell a forecast's series apart, such as store,item"),
			flag("class-names", names(&o.Classes), "`names` for the labels 0, 1, 2 and so on"),
			flag("image-size", setting.Size(&o.ImageHeight, &o.ImageWidth), "resize images to N, or HEIGHTxWIDTH"),
			flag("channels", setting.AtLeast(&o.Channels, 0),
				"1 for grey or 3 for colour (default: 3 if any image is stored in colour)"),
			flag("categorical", names(&o.Categorical), "`columns` that hold categories, even if they look like numbers"),
			flag("max-length", setting.AtLeast(&o.MaxLength, 0), "the most `tokens` in an example (default: follows the model)"),
			flag("raw", setting.Switch(&o.Raw), "learn prompts and completions as they are written, without the model's chat template"),
			flag("tokenizer", text(&o.Tokenizer).Offering(dataset.CharacterTokens, dataset.ByteTokens),
				"characters or bytes, for a language model from nothing (default: characters, if there are at most 1,000)"),
		},
		"reading": {
			flag("label", joined(&o.Label), "`name` of the column to predict, or several, as a,b; or of a TFRecord's feature or an array"),
			flag("text", names(&o.Text), "`columns` that hold the text; for a language model, the prompt and then the answer"),
			flag("input", text(&o.Input), "`name` of the column, TFRecord feature or array that holds the images or features"),
			flag("images", setting.Path(&o.Images), "`folder` of the photos that a table names (default: the table's own)"),
			flag("ignore", names(&o.Ignore), "`columns` to leave out"),
			flag("decimal", text(&o.Decimal), "a table's decimal `mark`, '.' or ',' (default: worked out from the numbers)"),
			flag("date-order", text(&o.DateOrder).Offering(tensor.DateOrders[:]...),
				"dmy, mdy or ymd, for dates such as 01/02/03 (default: worked out from the dates)"),
			flag("header", setting.Optional(&o.Header), "whether a table's first row names its columns (default: worked out from the rows)"),
			flag("sheet", text(&o.Sheet), "`name` of the sheet to read, if a workbook has several"),
			flag("skip-bad", setting.Switch(&o.SkipBad), "leave out damaged examples and count them, instead of stopping"),
			flag("cache-mb", setting.AtLeast(&o.CacheMB, math.MinInt),
				"`MiB` of memory for examples; -1 for none (default 1024; none with --pretrained)"),
		},
	}
}

// joined puts commas between the values of a flag that is given more than once.
func joined(target *string) *setting.Value {
	v, given := setting.Text(target), []string(nil)
	v.Parse = func(text string) error {
		given = append(given, text)
		*target = strings.Join(given, ",")
		return nil
	}
	return v
}

// Check reports a value that is wrong whatever the files hold.
func (o Options) Check() error {
	switch {
	case math.IsNaN(o.EvalSplit) || math.IsInf(o.EvalSplit, 0) || o.EvalSplit >= 1:
		return fmt.Errorf("--eval-split is %v; it must be at least 0 and below 1", o.EvalSplit)
	case o.Task != "" && task.Named(o.Task) == nil:
		return fmt.Errorf("--task is %q; it must be %s", o.Task, words.Or(task.Names()))
	case (o.Task == task.Regression.Name() || o.Task == task.Language.Name()) && len(o.Classes) > 0:
		return fmt.Errorf("--class-names does not go with --task %s", o.Task)
	case o.Channels != 0 && o.Channels != 1 && o.Channels != 3:
		return fmt.Errorf("--channels is %d; it must be 1 or 3", o.Channels)
	case (o.ImageHeight != 0 || o.ImageWidth != 0) &&
		(min(o.ImageHeight, o.ImageWidth) < 1 || max(o.ImageHeight, o.ImageWidth) > maxImageSide):
		return fmt.Errorf("--image-size is %dx%d; each side must be 1 to %d", o.ImageHeight, o.ImageWidth, maxImageSide)
	case o.CacheMB > maxCacheMB:
		return fmt.Errorf("--cache-mb is %d; the limit is %d", o.CacheMB, maxCacheMB)
	case o.Decimal != "" && o.Decimal != "." && o.Decimal != ",":
		return fmt.Errorf("--decimal is %q; it must be a point or a comma", o.Decimal)
	case o.DateOrder != "" && !slices.Contains(tensor.DateOrders[:], o.DateOrder):
		return fmt.Errorf("--date-order is %q; it must be dmy, mdy or ymd", o.DateOrder)
	case o.Folds < 0 || o.Folds > maxFolds:
		return fmt.Errorf("--folds is %d; it must be from 1 to %d", o.Folds, maxFolds)
	case o.Folds > 1 && (o.EvalSplit != 0 || o.EvalData != ""):
		return errors.New("--folds takes the place of --eval-split and --eval-data; give only one of them")
	case o.SplitBy != "" && o.EvalSplit < 0:
		return errors.New("--split-by does not go with --eval-split 0, which holds nothing out")
	}
	if err := cmp.Or(o.checkPreprocessing(), o.checkText(), o.checkForecast()); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, name := range o.Classes {
		if name == "" || seen[name] {
			return fmt.Errorf("--class-names has %q: names must differ and not be empty", name)
		}
		seen[name] = true
	}
	return nil
}

func (o Options) checkPreprocessing() error {
	p := o.Preprocessing
	switch {
	case p == nil:
		return nil
	case p.Size > maxImageSide:
		return fmt.Errorf("the pretrained model takes images of %d×%[1]d; the limit is %d a side", p.Size, maxImageSide)
	case o.Channels == 1:
		return errors.New("--channels 1 does not go with a pretrained model, which takes RGB; grey images are converted")
	case o.ImageHeight != 0 && (o.ImageHeight != p.Size || o.ImageWidth != p.Size):
		return fmt.Errorf("--image-size is %dx%d, but the pretrained model takes %dx%[3]d", o.ImageHeight, o.ImageWidth, p.Size)
	}
	return tensor.CheckPreprocessing(*p)
}

func (o Options) checkText() error {
	switch {
	case o.MaxLength != 0 && (o.MaxLength < fewestTokens || o.MaxLength > maxTokens):
		return fmt.Errorf("--max-length is %d; it must be from %d to %d", o.MaxLength, fewestTokens, maxTokens)
	case o.Raw && o.Task != task.Language.Name() && o.Schema == nil:
		return errors.New("--raw is for a language model that has a chat template; leave it out")
	case o.Tokenizer == "":
	case o.Tokenizer != dataset.CharacterTokens && o.Tokenizer != dataset.ByteTokens:
		return fmt.Errorf("--tokenizer is %q; it must be characters or bytes, as a pretrained model brings its own", o.Tokenizer)
	case o.Task != task.Language.Name() || o.Tokenization != nil:
		return errors.New("--tokenizer is for a language model that trains from nothing, such as --model gpt; leave it out")
	}
	return nil
}
