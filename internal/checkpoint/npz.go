package checkpoint

import (
	"context"
	"fmt"
	"os"

	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// npzBufferMB is the memory that holds unpacked arrays; more goes to a temporary file.
const npzBufferMB = 256

// ReadNpz returns the arrays of a NumPy .npz file as float32 tensors, by name.
func ReadNpz(ctx context.Context, path string) (map[string]tensor.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	pool := store.NewPool(npzBufferMB)
	defer func() { _ = pool.Close() }()
	members, err := array.ListNpz(ctx, pool, path, f, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%w; weights are saved with numpy.savez", err)
	}
	tensors := map[string]tensor.Tensor{}
	for _, member := range members {
		a, err := member.Read()
		if err != nil {
			return nil, err
		}
		if a.Type.IsText() {
			return nil, fmt.Errorf("%s holds text, not weights; leave it out", a.Name)
		}
		values := make([]float32, 0, a.Count*a.Elements())
		err = a.Each(func(_ int, row []byte) error {
			for ; len(row) > 0; row = row[a.Type.Size:] {
				values = append(values, float32(a.Type.Number(row[:a.Type.Size])))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		tensors[words.Printable(member.Key)] = tensor.Of(values, append([]int{a.Count}, a.Shape...)...)
	}
	return tensors, nil
}
