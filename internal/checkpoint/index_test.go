package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
)

func TestReadTextReadsWhatTensorFlowSaved(t *testing.T) {
	tftest.Load(t)
	prefix, texts := filepath.Join(t.TempDir(), "c"), map[string]string{"empty": ""}
	for i := range 100 { // with keys this long, the index has several blocks
		texts[fmt.Sprint("layer/", i, strings.Repeat("x", 6000))] = strings.Repeat("é", 2*i)
	}
	require.NoError(t, Write(prefix, nil, texts))
	for key, want := range texts {
		got, err := ReadText(prefix, key)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
	for _, key := range []string{"a", "layer/3", "z"} {
		_, err := ReadText(prefix, key)
		assert.ErrorContains(t, err, "it has no "+key)
	}
}

func TestReadTextNeverReturnsDamagedText(t *testing.T) {
	tftest.Load(t)
	prefix := filepath.Join(t.TempDir(), "c")
	require.NoError(t, Write(prefix, nil, map[string]string{"key": "some text"}))
	for _, name := range Files(prefix) {
		sound, err := os.ReadFile(name)
		require.NoError(t, err)
		for i := range sound {
			require.NoError(t, os.WriteFile(name, sound[:i], 0o666))
			_, err := ReadText(prefix, "key")
			require.Error(t, err, "%s cut at %d", name, i)

			sound[i] ^= 0x81
			require.NoError(t, os.WriteFile(name, sound, 0o666))
			sound[i] ^= 0x81
			if text, err := ReadText(prefix, "key"); err == nil { // padding, or a block that is not read
				require.Equal(t, "some text", string(text))
			}
		}
		require.NoError(t, os.WriteFile(name, sound, 0o666))
	}
}
