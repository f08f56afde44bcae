package data

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// reasonsShown is how many skipped examples the notes name.
const reasonsShown = 10

func (o *opener) notef(format string, args ...any) {
	if note := words.Printable(fmt.Sprintf(format, args...)); !slices.Contains(o.notes, note) {
		o.notes = append(o.notes, note)
	}
}

// headline puts a note before the others.
func (o *opener) headline(format string, args ...any) {
	o.notes = slices.Insert(o.notes, 0, fmt.Sprintf(format, args...))
}

func (o *opener) progress(what string, done, total int64) {
	if o.Progress != nil {
		o.Progress(what, done, total)
	}
}

// reject decides about a bad example: it returns nil if the example is to be skipped.
func (o *opener) reject(err error) error {
	switch {
	case o.ctx.Err() != nil:
		return o.ctx.Err()
	case errors.Is(err, picture.ErrDecoder):
		return err
	case !o.SkipBad:
		return fmt.Errorf("%w (--skip-bad leaves such examples out)", err)
	}
	if o.skipped++; o.skipped <= reasonsShown {
		o.reasons = append(o.reasons, err.Error())
	}
	return nil
}

func (o *opener) emptyError(name string) error {
	if o.skipped > 0 {
		return fmt.Errorf("%s: no examples are left after skipping %s; the first was %s", name, words.Thousands(o.skipped), o.reasons[0])
	}
	return fmt.Errorf("%s: the data set is empty", name)
}

// describeSchema puts the input and the task in words.
func describeSchema(s Schema) string {
	input := tensor.Input(s)
	text := words.Count(tensor.Size(input)/input.DType.Size(), "feature")
	if input.Name == tensor.ImageField {
		text = dimensions(input.Shape) + " images"
	}
	if len(s.Classes) == 0 {
		return text + ", regression"
	}
	return text + ", " + words.Count(len(s.Classes), "class")
}

func dimensions(shape []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", "×")
}
