package tfexample

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/record"
	"github.com/graphtrain/graphtrain/internal/store"
)

// FuzzRead frames the payloads itself, as random bytes would never get past a checksum.
func FuzzRead(f *testing.F) {
	pool := store.NewPool(0)
	defer pool.Close()
	for _, name := range []string{"raw.tfrecord.gz", "vectors.tfrecord", "sharded/train-00000-of-00002"} {
		in, err := pool.Open(f.Context(), "../../../testdata/data/tfrecord/"+name)
		require.NoError(f, err)
		payload, err := record.NewReader(in, MaxRecordSize).Next()
		require.NoError(f, err)
		f.Add(payload, payload, []byte{})
	}
	f.Fuzz(func(t *testing.T, first, second, rest []byte) {
		pool := store.NewPool(16)
		defer pool.Close()
		contents := append(record.Append(record.Append(nil, first), second), rest...)
		in := pool.Stream(t.Context(), "input", bytes.NewReader(contents), int64(len(contents)))
		file, err := Read(in, Options{LikelyInput: "readings", LikelyLabel: "kind", Reject: func(error) error { return nil }})
		if err != nil {
			return
		}
		require.Equal(t, file.Len(), len(file.Texts)+len(file.Numbers))
		for i := range file.Len() {
			if file.Array != nil {
				require.NoError(t, file.Array.Row(i, make([]byte, file.Array.RowSize())))
				continue
			}
			image := make([]byte, file.Images[i].Size)
			require.NoError(t, file.Blob.Read(image, file.Images[i].Offset))
			require.True(t, picture.Is(image))
		}
	})
}
