package format

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

var cifarName = endsIn(`\.bin(\.gz)?`)

// cifarFiles reads the binary batches of CIFAR-10 and CIFAR-100.
type cifarFiles struct{}

func (cifarFiles) recognises(fileStart) bool { return false } // there is no header

func (cifarFiles) add(r *dataset.Request, found *collection, paths []string) error {
	found.Objects = true
	addFiles(r, found, paths, filepath.Base, readCIFARFile)
	return nil
}

// maxNamesSize bounds a text file of class names.
const maxNamesSize = 64 << 10

func readCIFARFile(r *dataset.Request, file string) (*dataset.Part, error) {
	in, err := r.Pool.Open(r.Ctx, file)
	if err != nil {
		return nil, err
	}
	batch, err := array.ReadCIFAR(in)
	if err != nil {
		return nil, err
	}
	return cifarPart(r, batch, func(name string) []byte {
		name = filepath.Join(filepath.Dir(file), name)
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxNamesSize {
			return nil
		}
		text, _ := os.ReadFile(name) // the classes keep their numbers without it
		return text
	})
}

// cifarArchive unpacks the batches of a .tar or .tar.gz to the pool.
type cifarArchive struct{}

func (cifarArchive) recognises(start fileStart) bool {
	return len(start.head) == 512 && bytes.HasPrefix(start.head[257:], []byte("ustar"))
}

func (cifarArchive) add(r *dataset.Request, found *collection, paths []string) error {
	if len(paths) > 1 {
		return fmt.Errorf("%s holds several archives: name one", found.Name)
	}
	in, err := r.Pool.Open(r.Ctx, paths[0])
	if err != nil {
		return err
	}
	var batches []array.CIFAR
	texts := map[string][]byte{}
	for archive := tar.NewReader(in); ; {
		member, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("%s: %w", in.Name, err)
		}
		switch name := path.Base(member.Name); {
		case member.Typeflag != tar.TypeReg || isClutter(name):
		case strings.HasSuffix(name, ".bin"):
			batch, err := array.ReadCIFAR(r.Pool.Packed(r.Ctx, in.Name+":"+words.Printable(name), archive, member.Size))
			if err != nil {
				return err
			}
			batches = append(batches, batch)
		case strings.HasSuffix(name, ".txt") && member.Size <= maxNamesSize && len(texts) < 16:
			if texts[name], err = io.ReadAll(archive); err != nil {
				return fmt.Errorf("%s: %w", in.Name, err)
			}
		}
	}
	// Reading to the end makes gzip verify its checksum.
	if _, err := io.Copy(io.Discard, in); err != nil {
		return fmt.Errorf("%s: %w", in.Name, err)
	}
	if len(batches) == 0 {
		return fmt.Errorf("%s: an archive without CIFAR's binary batches: unpack it, or get CIFAR's binary version", in.Name)
	}
	nameOf := func(b array.CIFAR) string { return b.Images.Name[len(in.Name)+1:] }
	slices.SortStableFunc(batches, func(a, b array.CIFAR) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	found.Objects = true
	addFiles(r, found, batches, nameOf, func(r *dataset.Request, batch array.CIFAR) (*dataset.Part, error) {
		return cifarPart(r, batch, func(name string) []byte { return texts[name] })
	})
	return nil
}

// cifarPart takes the class names from the text file that beside returns, if there is one.
func cifarPart(r *dataset.Request, batch array.CIFAR, beside func(name string) []byte) (*dataset.Part, error) {
	p := arrayPart(r, batch.Images)
	p.Inputs = input.Array{Array: batch.Images, Planar: true}
	if r.NoLabels {
		return p, nil
	}
	coarse := r.Label == "coarse" || r.Label == "" && r.Schema != nil && r.Schema.LabelName == "coarse"
	stored, count, namesFile := batch.Labels, 10, "batches.meta.txt"
	switch {
	case batch.Coarse != nil && coarse:
		stored, count, namesFile, p.LabelName = batch.Coarse, 20, "coarse_label_names.txt", "coarse"
	case r.Label != "" && r.Label != "fine" && r.Label != tensor.LabelField:
		return nil, fmt.Errorf("%s: --label is %q, but only CIFAR-100 has a choice, of fine and coarse", p.Name, r.Label)
	case batch.Coarse != nil:
		count, namesFile = 100, "fine_label_names.txt"
	}
	err := readLabels(r, p, stored)
	p.Labels.Classes = strings.Fields(string(charset.Decode(beside(namesFile))))
	if len(p.Labels.Classes) != count {
		p.Labels.Classes = words.Numbered(count)
	}
	return p, err
}
