package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/words"
	"github.com/graphtrain/graphtrain/task"
)

// forecast takes the instances together, as the latest rows of some series, and answers with the rows that follow them.
// One row can ask for a whole horizon, so the answer has a limit too.
func (v *version) forecast(ctx context.Context, instances []json.RawMessage, mostBytes int) (answers []task.Record, err error) {
	rows := make([]map[string]any, len(instances))
	for i, instance := range instances {
		var members map[string]json.RawMessage
		if rows[i], err = map[string]any{}, errors.New("this model takes "+v.expected()); instance[0] == '{' {
			members, err = object(instance)
		}
		all := map[string]any{}
		if err == nil {
			err = addCells(all, "", members, 0)
		}
		if err != nil {
			return nil, fmt.Errorf("instance %d: %w", i+1, err)
		}
		for name, value := range all { // other names would each widen every row
			if at := slices.IndexFunc(v.columns, func(column string) bool { return strings.EqualFold(column, name) }); at >= 0 {
				rows[i][v.columns[at]] = value
			}
		}
	}
	const bytesInRow = 64
	err = v.model.ForecastEach(ctx, rows, data.Options{}, func(steps []task.Step) error {
		if most := mostBytes / bytesInRow; len(answers)+len(steps) > most {
			return refusef(http.StatusRequestEntityTooLarge, "a forecast may have at most %s (--max-bytes); send fewer series", words.Count(most, "row"))
		}
		for _, step := range steps {
			answers = append(answers, step.Record())
		}
		return nil
	})
	return answers, err
}
