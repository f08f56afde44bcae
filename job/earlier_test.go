package job

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/pretrained"
)

func TestAnEarlierRunKeepsTheModelThatItTuned(t *testing.T) {
	plain, err := os.ReadFile("../pretrained/testdata/text/llama/config.json")
	require.NoError(t, err)
	for _, setting := range []string{
		`{"is_causal": false}`, `{"auto_map": {"AutoModel": "own.Model"}}`, `{"sliding_window": 2}`, `{"partial_rotary_factor": 0.5}`,
		`{"rope_scaling": {"rope_type": "default", "partial_rotary_factor": 0.5}}`, `{"rope_parameters": {"type": "linear"}}`,
	} {
		var config map[string]any
		require.NoError(t, json.Unmarshal(plain, &config))
		require.NoError(t, json.Unmarshal([]byte(setting), &config))
		text, err := json.Marshal(config)
		require.NoError(t, err)
		run := &rundir.Dir{Manifest: &rundir.Manifest{}}
		run.Manifest.Pretrained, err = json.Marshal(pretrained.Source{Name: "llama", Config: text})
		require.NoError(t, err)

		run.Manifest.Data.Schema = &data.Schema{Version: tensor.WholeTables}
		_, err = storedTrunk(run)
		require.Error(t, err, setting)
		run.Manifest.Data.Schema.Version = tensor.RichTables
		_, err = storedTrunk(run)
		assert.NoError(t, err, setting)
	}
}
