package dataset

import (
	"fmt"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// Contents is the parts that were read from one source, and what is known of them.
type Contents struct {
	// Name is the source, fit for a message. Format is empty where the name says enough.
	Name, Format string
	// Test is nil if the source has no test set. TestOrigin says where it came from.
	Train, Test []*Part
	TestOrigin  string
	// Sample marks the embedded sample.
	Sample bool
	// Digits and Objects say what the images are known to show.
	Digits, Objects bool

	grey bool // before any Preprocessing
}

func (c *Contents) title() string {
	if c.Format == "" {
		return c.Name
	}
	return fmt.Sprintf("%s (%s)", c.Name, c.Format)
}

// ForTraining gives a training set, and the examples that score a model, with one schema.
func ForTraining(r *Request, found *Contents) (train *Examples, s Split, err error) {
	schema, err := describe(r, found)
	if err == nil {
		train, err = prepare(r, found.Name, found.Train, schema)
	}
	if err == nil && r.Schema == nil {
		err = chooseTask(r, found, train)
	}
	if err == nil {
		err = assignLabels(r, found.Name, train, nil)
	}
	if err == nil {
		s, err = split(r, found, train)
	}
	if err == nil && r.IsLanguage() {
		s.cutIntoWindows(train)
	} else if err == nil && r.Schema == nil {
		err = fit(r, train, s.Test)
	}
	if err == nil {
		err = tokenize(r, train, "training ")
	}
	if err == nil {
		err = tokenize(r, s.Test, "test ")
	}
	if err != nil {
		return nil, s, err
	}
	noteUnseen(r, s.Test)
	what := "examples, " + describeExamples(r, train, s.Test)
	if r.EvalData != "" && s.Folds == nil {
		what = fmt.Sprintf("examples (%s), %s", found.TestOrigin, describeExamples(r, train, s.Test))
	} else if found.Sample && r.ImageHeight == 0 && r.Channels == 0 && r.Preprocessing == nil && r.Task == "" {
		what = "images"
	}
	if s.Folds != nil {
		r.headline("%s: %s %s", found.title(), words.Thousands(train.Len()), what)
		return train, s, nil
	} else if s.Test.Len() == 0 {
		r.headline("%s: %s training %s", found.title(), words.Thousands(train.Len()), what)
		r.Notef("no test set: every example is trained on%s", r.trainingFlags("--eval-split, --eval-data"))
		return train, s, nil
	}
	r.headline("%s: %s training and %s test %s", found.title(), words.Thousands(train.Len()), words.Thousands(s.Test.Len()), what)
	return train, s, nil
}

// ForEvaluation gives the test parts the schema in r.Schema.
func ForEvaluation(r *Request, found *Contents) (*Examples, error) {
	test, err := prepare(r, found.Name, found.Test, *r.Schema)
	if err != nil {
		return nil, err
	}
	if err := assignLabels(r, found.Name, test, nil); err != nil {
		return nil, err
	}
	if r.IsLanguage() {
		test.cutIntoWindows()
	}
	if err := tokenize(r, test, ""); err != nil {
		return nil, err
	}
	noteUnseen(r, test)
	r.headline("%s: %s (%s), %s", found.title(), words.Count(test.Len(), "example"), found.TestOrigin, describeExamples(r, test))
	return test, nil
}

// ForPrediction gives parts the schema in r.Schema, without its label.
func ForPrediction(r *Request, name string, parts []*Part) (*Examples, error) {
	schema := *r.Schema
	isLabel := func(f tensor.Field) bool { return f.Name == tensor.LabelField }
	schema.Fields = slices.DeleteFunc(slices.Clone(schema.Fields), isLabel)
	e, err := prepare(r, name, parts, schema)
	if err == nil {
		noteUnseen(r, e)
		err = tokenize(r, e, "")
	}
	return e, err
}

// describe gives the run's schema, or a first one from the parts.
func describe(r *Request, found *Contents) (tensor.Schema, error) {
	if len(found.Train) == 0 {
		return tensor.Schema{}, r.emptyError(found.Name)
	}
	first := found.Train[0]
	if r.Schema != nil {
		return *r.Schema, checkColumnOrder(first, *r.Schema)
	} else if r.IsLanguage() {
		return describeLanguage(r, found)
	}
	schema, err := first.Inputs.Describe(r, found.Train, found.Test)
	schema.InputName, schema.LabelName = first.InputName, first.LabelName
	input := tensor.Input(schema)
	schema.Version, found.grey = r.Version(), input.Name == tensor.ImageField && tensor.LastAxis(input) == 1
	switch {
	case err == nil && schema.Tokenization == nil && (r.Tokenization != nil || r.Text != nil):
		return schema, fmt.Errorf("%s holds no text; that needs a table, JSON Lines, or a folder of text files for each class",
			found.title())
	case err != nil || r.Preprocessing == nil:
		return schema, err
	case input.Name != tensor.ImageField:
		return schema, fmt.Errorf("%s holds no images, and a pretrained image model needs images", found.title())
	case !found.grey && tensor.LastAxis(input) != 3:
		return schema, fmt.Errorf("%s: the images have %d channels, and a pretrained image model needs grey or RGB",
			found.Name, tensor.LastAxis(input))
	}
	p := *r.Preprocessing
	schema.Fields, schema.White, schema.Preprocessing = []tensor.Field{tensor.PreparedImage(p)}, 0, &p
	return schema, nil
}

// checkColumnOrder finds names that have changed places in a run's own table, which its fingerprint, of the cells alone, would miss.
func checkColumnOrder(p *Part, stored tensor.Schema) error {
	t, isTable := p.Inputs.(interface{ Find(name string) int })
	before := tensor.ColumnNames(stored.Columns)
	if !isTable || slices.ContainsFunc(before, func(name string) bool { return t.Find(name) < 0 }) {
		return nil
	}
	now := slices.SortedFunc(slices.Values(before), func(a, b string) int { return t.Find(a) - t.Find(b) })
	if slices.Equal(before, now) {
		return nil
	}
	return fmt.Errorf("%s: the run was trained on the columns %s, and they are now %s; restore the file, or start a new run",
		p.Name, words.List(before), words.List(now))
}

// fit completes the schema of both sets from the training set alone.
func fit(r *Request, train, test *Examples) error {
	first, schema := train.parts[0], train.schema
	schema.Fields = slices.Clone(schema.Fields)
	if schema.Preprocessing == nil && tensor.Input(schema).Name != tensor.TokensField {
		if err := first.Inputs.Fit(r, &schema, train); err != nil {
			return err
		}
	}
	if schema.Tokenization != nil {
		if err := fitTokenizer(r, &schema, train); err != nil {
			return err
		}
	}
	task.Of(&schema).Fit(&schema, train.encodedLabels())
	train.schema, test.schema = schema, schema
	if !first.decoder.Provisional {
		return nil
	}
	if err := bind(r, train); err != nil || test.Len() == 0 || test.parts[0] == first { // a held-out share has the same parts
		return err
	}
	return bind(r, test)
}

func noteUnseen(r *Request, e *Examples) {
	for _, p := range e.parts {
		if noter, ok := p.Inputs.(UnseenNoter); ok && e.schema.Columns != nil {
			noter.NoteUnseen(r, e)
			return
		}
	}
}

// describeExamples puts the input and the task in words.
func describeExamples(r *Request, sets ...*Examples) string {
	if r.IsLanguage() {
		return describeTargets(r, sets...)
	}
	s := sets[0].schema
	input := tensor.Input(s)
	text := words.Count(tensor.Size(input)/input.DType.Size(), "feature")
	if input.Name == tensor.ImageField {
		text = words.Dimensions(input.Shape) + " images"
	}
	if t := s.Tokenization; t != nil {
		tokens := "text with a vocabulary of " + words.Count(t.Vocabulary, "token")
		if text += " and " + tokens; input.Name == tensor.TokensField {
			text = tokens
		}
	}
	if len(s.Classes) == 0 {
		return text + ", " + task.Of(&s).Name()
	}
	if task.Of(&s) == task.Tagging {
		return text + ", " + words.Count(len(s.Classes), "type") + " of entities"
	}
	if task.Of(&s) == task.MultiLabel {
		return text + ", any of " + words.Count(len(s.Classes), "label")
	}
	return text + ", " + words.Count(len(s.Classes), "class")
}
