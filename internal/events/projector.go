package events

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/graphtrain/graphtrain/internal/durable"
	"github.com/graphtrain/graphtrain/internal/pb"
)

// Embedding is a set of points for the Projector tab.
type Embedding struct {
	Name   string
	Dim    int
	Values []float32 // Dim for each point
	Labels []string  // one for each point, or none
}

// WriteProjector writes embeddings into dir, in place of any earlier ones. TensorBoard finds them if dir also
// holds an event file. Each file is replaced atomically, and keeps its name, because a running TensorBoard does
// not read the list of files again.
func WriteProjector(dir string, embeddings []Embedding) error {
	if err := writeProjector(dir, embeddings); err != nil {
		return fmt.Errorf("write embeddings for the projector: %w", err)
	}
	return nil
}

func writeProjector(dir string, embeddings []Embedding) error {
	config := &pb.ProjectorConfig{}
	files := map[string][]byte{}
	for i, e := range embeddings {
		if err := e.check(); err != nil {
			return fmt.Errorf("%q %w", e.Name, err)
		}
		if slices.ContainsFunc(embeddings[:i], func(other Embedding) bool { return other.Name == e.Name }) {
			return fmt.Errorf("two are named %q", e.Name)
		}
		info := &pb.EmbeddingInfo{TensorName: e.Name, TensorPath: fmt.Sprintf("projector_%d_vectors.tsv", i)}
		files[info.TensorPath] = e.vectorsTSV()
		if len(e.Labels) > 0 {
			info.MetadataPath = fmt.Sprintf("projector_%d_labels.tsv", i)
			files[info.MetadataPath] = e.labelsTSV()
		}
		config.Embeddings = append(config.Embeddings, info)
	}
	text, err := prototext.MarshalOptions{Multiline: true, EmitASCII: true}.Marshal(config)
	if err != nil {
		return err
	}
	for name, contents := range files {
		if err := durable.WriteFile(filepath.Join(dir, name), contents); err != nil {
			return err
		}
	}
	if err := durable.WriteFile(filepath.Join(dir, "projector_config.pbtxt"), text); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if ours, _ := filepath.Match("projector_[0-9]*_*.tsv", entry.Name()); ours && files[entry.Name()] == nil {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

func (e Embedding) check() error {
	if e.Dim <= 0 || len(e.Values) == 0 || len(e.Values)%e.Dim != 0 {
		return fmt.Errorf("has %d values, which do not make points of %d dimensions", len(e.Values), e.Dim)
	}
	if points := len(e.Values) / e.Dim; len(e.Labels) != 0 && len(e.Labels) != points {
		return fmt.Errorf("has %d labels for %d points", len(e.Labels), points)
	}
	for i, v := range e.Values {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return fmt.Errorf("has %v in point %d", v, i/e.Dim)
		}
	}
	return nil
}

func (e Embedding) vectorsTSV() []byte {
	var out []byte
	for point := range slices.Chunk(e.Values, e.Dim) {
		for _, v := range point {
			out = append(strconv.AppendFloat(out, float64(v), 'g', -1, 32), '\t')
		}
		out[len(out)-1] = '\n'
	}
	return out
}

// labelsTSV has one column and so no header. The projector skips blank lines, which would shift later labels.
func (e Embedding) labelsTSV() []byte {
	var out []byte
	for _, label := range e.Labels {
		out = append(out, cmp.Or(strings.TrimSpace(oneLine(label)), "(blank)")+"\n"...)
	}
	return out
}
