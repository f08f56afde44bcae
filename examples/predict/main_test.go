package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/engine"
	"github.com/graphtrain/graphtrain/models"
)

func TestClassifiesWithARunAndItsExport(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("old.csv",
		[]byte("celsius,label\n"+strings.Repeat("-5,cold\n2,cold\n28,hot\n35,hot\n", 10)), 0o666))
	require.NoError(t, os.WriteFile("new.csv", []byte("celsius\n31\n-1\n"), 0o666))
	set, err := data.Open(t.Context(), "old.csv", data.Options{Label: "label"})
	require.NoError(t, err)
	defer set.Close()
	require.NoError(t, engine.Train(t.Context(), models.MLP().Build,
		engine.Config{Dir: "run", Train: set.Train, Epochs: 1, BatchSize: 4}))
	model, err := engine.Load("run")
	require.NoError(t, err)
	defer model.Close()
	_, err = model.Export("serving")
	require.NoError(t, err)

	for _, path := range []string{"run", "serving"} {
		var out strings.Builder
		require.NoError(t, classify(t.Context(), &out, path, []string{"new.csv"}))
		assert.Regexp(t, `^"new.csv:2": "hot", [\d.]+%\n"new.csv:3": "cold", [\d.]+%\n$`, out.String())
	}
}
