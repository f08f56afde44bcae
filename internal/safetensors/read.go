package safetensors

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor"
)

// chunkElements bounds the memory that a conversion takes beside its result.
const chunkElements = 1 << 16

// Reader reads tensors one at a time, from a file or from the shards of one model.
type Reader struct {
	files   []*os.File
	tensors map[string]located
}

type located struct {
	entry
	file  *os.File
	start int64
}

// Open reads and checks the headers.
func Open(paths ...string) (*Reader, error) {
	r := &Reader{tensors: map[string]located{}}
	for _, path := range paths {
		if err := r.add(path); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

func (r *Reader) add(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	r.files = append(r.files, file)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	entries, start, err := readHeader(file, info.Size())
	if err != nil {
		return fmt.Errorf("cannot read %s as safetensors: %w; download or save it again", path, err)
	}
	for name, e := range entries {
		if other, repeated := r.tensors[name]; repeated {
			return fmt.Errorf("%.200q is in both %s and %s; download or save the model again", name, other.file.Name(), path)
		}
		r.tensors[name] = located{e, file, start}
	}
	return nil
}

// Names returns the names of all tensors, in order.
func (r *Reader) Names() []string { return slices.Sorted(maps.Keys(r.tensors)) }

// Shape returns a tensor's shape without reading it.
func (r *Reader) Shape(name string) []int { return slices.Clone(r.tensors[name].Shape) }

// Read returns a tensor. Float16 and bfloat16 become float32, and short signed integers int32.
func (r *Reader) Read(name string) (tensor.Tensor, error) {
	t, ok := r.tensors[name]
	if !ok {
		return tensor.Tensor{}, fmt.Errorf("there is no tensor %q", name)
	}
	value, err := t.read(io.NewSectionReader(t.file, t.start+t.Offsets[0], t.Offsets[1]-t.Offsets[0]))
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("read %.200q from %s: %w", name, t.file.Name(), err)
	}
	return value, nil
}

func (e entry) read(from io.Reader) (tensor.Tensor, error) {
	stored := storedTypes[e.DType]
	value := tensor.Zeros(stored.as, e.Shape...)
	if stored.widen == nil {
		_, err := io.ReadFull(from, value.Bytes())
		return value, err
	}
	width := stored.as.Size()
	buffer := make([]byte, min(chunkElements, len(value.Bytes())/width)*stored.size)
	for chunk := range slices.Chunk(value.Bytes(), chunkElements*width) {
		narrow := buffer[:len(chunk)/width*stored.size]
		if _, err := io.ReadFull(from, narrow); err != nil {
			return value, err
		}
		stored.widen(chunk, narrow)
	}
	return value, nil
}

// Close closes the files.
func (r *Reader) Close() (err error) {
	for _, file := range r.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// ReadFile returns all tensors of one file.
func ReadFile(path string) (map[string]tensor.Tensor, error) {
	r, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	tensors := map[string]tensor.Tensor{}
	for name := range r.tensors {
		if tensors[name], err = r.Read(name); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}
