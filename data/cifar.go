package data

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// maxNamesSize bounds a text file of class names.
const maxNamesSize = 64 << 10

func (o *opener) readCIFARFile(file string) (*piece, error) {
	in, err := o.pool.Open(o.ctx, file)
	if err != nil {
		return nil, err
	}
	batch, err := array.ReadCIFAR(in)
	if err != nil {
		return nil, err
	}
	return o.cifarPiece(batch, func(name string) []byte {
		name = filepath.Join(filepath.Dir(file), name)
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxNamesSize {
			return nil
		}
		text, _ := os.ReadFile(name) // the classes keep their numbers without it
		return text
	})
}

// discoverCIFARArchive unpacks the batches of a .tar or .tar.gz to the pool.
func (o *opener) discoverCIFARArchive(found *collection, file string) error {
	in, err := o.pool.Open(o.ctx, file)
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
			batch, err := array.ReadCIFAR(o.pool.Packed(o.ctx, in.Name+":"+words.Printable(name), archive, member.Size))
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
	found.objects = true
	addFiles(o, found, batches, nameOf, func(batch array.CIFAR) (*piece, error) {
		return o.cifarPiece(batch, func(name string) []byte { return texts[name] })
	})
	return nil
}

// cifarPiece takes the class names from the text file that beside returns, if there is one.
func (o *opener) cifarPiece(batch array.CIFAR, beside func(name string) []byte) (*piece, error) {
	p := o.arrayPiece(batch.Images)
	if p.planar = true; o.noLabels {
		return p, nil
	}
	coarse := o.Label == "coarse" || o.Label == "" && o.Like != nil && o.Like.LabelName == "coarse"
	stored, count, namesFile := batch.Labels, 10, "batches.meta.txt"
	switch {
	case batch.Coarse != nil && coarse:
		stored, count, namesFile, p.labelName = batch.Coarse, 20, "coarse_label_names.txt", "coarse"
	case o.Label != "" && o.Label != "fine" && o.Label != tensor.LabelField:
		return nil, fmt.Errorf("%s: --label is %q, but only CIFAR-100 has a choice, of fine and coarse", p.name, o.Label)
	case batch.Coarse != nil:
		count, namesFile = 100, "fine_label_names.txt"
	}
	err := o.readLabels(p, stored)
	if p.labels.classes = strings.Fields(strings.TrimPrefix(string(beside(namesFile)), "\ufeff")); len(p.labels.classes) != count {
		p.labels.classes = numberedClasses(count)
	}
	return p, err
}
