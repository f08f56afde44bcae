package serve

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/job"
)

func TestAForecastIsServedFromRecentRows(t *testing.T) {
	var rows []map[string]any
	for step := range 40 {
		rows = append(rows, map[string]any{"step": step, "shop": "a", "units": step + step%4})
	}
	result, err := job.Train(t.Context(), job.Spec{Rows: rows, Label: "units", Dir: t.TempDir(), Training: engine.Config{Epochs: 1},
		Reading: data.Options{Horizon: 3, Series: []string{"shop"}, EvalSplit: -1}})
	require.NoError(t, err)
	c := start(t, result.Dir, Config{MaxBytes: 300})
	steps, err := c.current.model.Forecast(t.Context(), append(rows, map[string]any{"step": 40, "shop": "a", "units": 41}))
	require.NoError(t, err)
	want, err := json.Marshal(steps)
	require.NoError(t, err)
	require.Contains(t, string(want), `[{"shop":"a","step":41,"units":`)

	c.expect(http.StatusOK, string(want), predictPath, `{"instances": [{"step": 40, "shop": "a", "units": 41}]}`)
	c.expect(http.StatusOK, `"units":[7,7,7]`, predictPath, `{"inputs": {"step": [1, 2], "shop": ["new", "new"], "units": [7, 7]}}`)
	c.expect(http.StatusBadRequest, "instance 1: this model takes an object with the columns shop, step, units", predictPath, `{"instances": [1]}`)
	c.expect(http.StatusBadRequest, "lacks columns of the training data: step", predictPath, `{"instances": [{"shop": "a", "units": 1}]}`)
	c.expect(http.StatusRequestEntityTooLarge, "at most 4 rows", predictPath, `{"inputs": {"step": [1, 1], "shop": ["b", "c"], "units": [7, 7]}}`)

	for range cap(c.large) { // as if each core were busy with a forecast
		c.large <- struct{}{}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = c.predict(ctx, c.current, []byte(`{"instances": [{"step": 40, "shop": "a", "units": 41}]}`))
	require.ErrorIs(t, err, context.DeadlineExceeded, "it must wait for its turn")
}
