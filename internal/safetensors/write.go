package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

// WriteFile writes the tensors, marked as PyTorch's since transformers asks for that.
func WriteFile(path string, tensors map[string]tensor.Tensor) error {
	// Wide types go first, which aligns every tensor for readers that map the file.
	names := slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		return cmp.Or(tensors[b].DType().Size()-tensors[a].DType().Size(), cmp.Compare(a, b))
	})
	header := map[string]any{metadataKey: map[string]string{"format": "pt"}}
	var contents []io.Reader
	var end int64
	for _, name := range names {
		t := tensors[name]
		if err := t.Err(); err != nil {
			return fmt.Errorf("cannot write %q: %w", name, err)
		}
		if name == metadataKey {
			return fmt.Errorf("a tensor cannot be named %s", name)
		}
		size := int64(len(t.Bytes()))
		header[name] = entry{typeNames[t.DType()], append([]int{}, t.Shape()...), []int64{end, end + size}}
		contents, end = append(contents, bytes.NewReader(t.Bytes())), end+size
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	text = append(text, bytes.Repeat([]byte{' '}, -len(text)&(lengthSize-1))...)
	start := append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.MultiReader(append([]io.Reader{bytes.NewReader(start)}, contents...)...))
	return errors.Join(err, file.Sync(), file.Close())
}
