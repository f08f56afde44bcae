package job

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/rowvalues"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/pretrained"
	"github.com/graphtrain/graphtrain/task"
)

func (j *Job) startsTagger() bool {
	return task.Of(new(j.Config.Train.Schema())) == task.Tagging && !j.resumes
}

// suitTagging changes the way of tuning, which was chosen before the data showed its task.
func (j *Job) suitTagging(context.Context) error {
	if j.startsTagger() && j.changeDefaultTune != nil { // a frozen trunk has not learned to tell what entities need
		j.changeDefaultTune(pretrained.TuneAll)
	}
	return nil
}

// limitTaggingBatch lowers the batch size where texts are few, or long, since none is cut.
func (j *Job) limitTaggingBatch(context.Context) error {
	const usualBatch, mostTokensInBatch = 32, 8192
	c := &j.Config
	if !j.startsTagger() || j.spec.Training.BatchSize != 0 {
		return nil
	}
	if c.Pretrained != nil { // its size becomes the largest, and the engine fits the batch to the data
		c.BatchSize, c.MaxBatchSize = 0, cmp.Or(c.BatchSize, c.MaxBatchSize)
	}
	longest := 1
	for _, source := range []data.Source{c.Train, c.Eval} {
		measured, ok := source.(interface{ Length(index int) int })
		for i := 0; ok && i < source.Len(); i++ {
			longest = max(longest, measured.Length(i))
		}
	}
	if size := max(mostTokensInBatch/longest, 1); size < cmp.Or(c.BatchSize, c.MaxBatchSize) {
		if c.BatchSize, c.MaxBatchSize = min(c.BatchSize, size), size; size < usualBatch {
			j.note(fmt.Sprintf("The longest text has %s tokens, so a batch has at most %s (--batch-size).", words.Thousands(longest), words.Count(size, "text")))
		}
	}
	return nil
}

// taggedText returns an input's text as it was given, with any spaces around it, since offsets count those.
func taggedText(schema data.Schema, input any) (*string, error) {
	column, value := cmp.Or(cmp.Or(schema.Tokenization.Columns...), "text"), input
	if _, row := rowvalues.Of(input, column); row != nil {
		value = row[column]
	}
	if v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() == reflect.String {
		return new(v.String()), nil
	} else if !v.IsValid() { // an empty cell
		return new(""), nil
	}
	return nil, fmt.Errorf("its %.80q is a %T, and this model tags a string", column, value)
}

func (m *Model) tags() bool { return task.Of(m.Trained.Info().Schema) == task.Tagging && !m.embeds }
