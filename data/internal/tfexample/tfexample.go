// Package tfexample indexes TFRecord files of tf.Example.
package tfexample

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/record"
	"github.com/graphtrain/graphtrain/internal/store"
)

// MaxRecordSize is the most bytes that a record may have.
const MaxRecordSize = 256 << 20

// Is reports whether a file starts with a record.
func Is(head []byte) bool {
	if len(head) < record.HeaderSize {
		return false
	}
	_, err := record.Length(head, 0)
	return err == nil
}

// Options says which features to read.
type Options struct {
	// Input and Label name the features, or are empty for the usual names. Input may list several, with commas.
	Input, Label string
	// LikelyInput and LikelyLabel are tried before the usual names.
	LikelyInput, LikelyLabel string
	// NoLabels does not look for a label.
	NoLabels bool
	// Reject is told of a bad record. If it returns nil, the record is left out.
	Reject func(error) error
}

// File is the index of one file.
type File struct {
	Name string
	// Input and Label are the features that were read.
	Input, Label string

	// Array holds the inputs, unless they are image files.
	Array *array.Array
	// Images says where in Blob each image file is.
	Images []Image
	Blob   store.Blob

	// The labels are Texts, or Numbers that were stored as integers unless FloatLabels is set.
	Texts       []string
	Numbers     []float64
	FloatLabels bool

	records []int32
	digest  store.Digest
}

// Image is an encoded image within a file.
type Image struct {
	Offset        int64
	Size          int32
	Height, Width int32
	Colour, Deep  bool
}

// Len returns the number of examples.
func (f *File) Len() int { return len(f.records) }

// Place names an example by its file and record, from 1.
func (f *File) Place(index int) string { return f.Name + ":" + strconv.Itoa(int(f.records[index])) }

// Digest identifies the inputs.
func (f *File) Digest() []byte { return f.digest.Sum() }

// indexer is the state of the one pass over a file.
type indexer struct {
	*File
	Options
	layout  *layout
	inPlace bool // whether images can stay in the file
	out     *bufio.Writer
	written int64
}

// Read checks every record of a file, and notes where its input is.
func Read(in *store.Stream, options Options) (*File, error) {
	whole, inPlace := in.InPlace()
	x := &indexer{File: &File{Name: in.Name}, Options: options, inPlace: inPlace}
	blob, err := in.Pool().Spool(func(w io.Writer) error {
		x.out = bufio.NewWriterSize(w, 64<<10)
		if err := x.readRecords(in, whole.Size()); err != nil {
			return err
		}
		return x.out.Flush()
	})
	if err != nil {
		return nil, err
	}
	x.Blob = blob
	switch l := x.layout; {
	case l == nil:
	case !l.encoded:
		x.Array = &array.Array{Name: x.Name, Type: l.element, Count: x.Len(), Shape: l.shape, Blob: blob, Stride: int64(l.size)}
	case inPlace:
		x.Blob = whole
	}
	return x.File, nil
}

func (x *indexer) readRecords(in *store.Stream, size int64) error {
	var header [record.HeaderSize]byte
	var frame bytes.Buffer // it grows only as bytes arrive
	for number := 1; ; number++ {
		fail := func(err error) error { return fmt.Errorf("%s: record %d: %w", x.Name, number, err) }
		lost := func(err error) error {
			return x.Reject(fail(fmt.Errorf("%w; nothing after it can be read", err)))
		}
		offset := in.Offset()
		if _, err := io.ReadFull(in, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			return lost(record.ErrTorn)
		} else if err != nil {
			return lost(err)
		}
		length, err := record.Length(header[:], offset)
		switch {
		case err != nil:
			return lost(err)
		case length > MaxRecordSize:
			return lost(fmt.Errorf("it claims %d bytes, and the limit is %d MiB", length, MaxRecordSize>>20))
		case x.inPlace && offset+int64(length)+record.Overhead > size:
			return lost(record.ErrTorn)
		}
		frame.Reset()
		frame.Write(header[:])
		if _, err := io.CopyN(&frame, in, int64(length)+record.Overhead-record.HeaderSize); errors.Is(err, io.EOF) {
			return lost(record.ErrTorn)
		} else if err != nil {
			return lost(err)
		}
		features, err := parse(frame.Bytes(), offset)
		if err == nil && x.layout == nil {
			if x.layout, err = chooseLayout(features, x.Options); err != nil {
				return fail(err)
			}
			x.File.Input, x.File.Label = x.layout.inputName(), x.layout.label
		}
		if err == nil {
			err = x.add(features, frame.Bytes(), offset)
		}
		if err == nil {
			x.records = append(x.records, int32(number))
		} else if err := x.Reject(fail(err)); err != nil {
			return err
		}
	}
}

func parse(frame []byte, offset int64) (features, error) {
	payload, err := record.Payload(frame, offset)
	if err != nil {
		return nil, err
	}
	var example pb.Example
	if err := proto.Unmarshal(payload, &example); err != nil || len(example.GetFeatures().GetFeature()) == 0 {
		return nil, errors.New("not a tf.Example with features")
	}
	return example.GetFeatures().GetFeature(), nil
}

// add keeps one example, or changes nothing. The writer remembers a failure, and Flush reports it.
func (x *indexer) add(all features, frame []byte, offset int64) error {
	input, err := x.layout.input(all)
	if err != nil {
		return err
	}
	var info picture.Info
	if x.layout.encoded {
		if info, err = picture.Probe(input, int64(len(input))); err != nil {
			return err
		}
	}
	if x.layout.label != "" {
		if err := x.addLabel(all[x.layout.label]); err != nil {
			return err
		}
	}
	x.digest.Add(input)
	at := x.written
	if x.layout.encoded && x.inPlace {
		at = offset + int64(bytes.Index(frame, input))
	} else {
		_, _ = x.out.Write(input)
		x.written += int64(len(input))
	}
	if x.layout.encoded {
		x.Images = append(x.Images, Image{at, int32(len(input)), int32(info.Height), int32(info.Width), info.Colour, info.Deep})
	}
	return nil
}

func (x *indexer) addLabel(f *pb.Feature) error {
	texts, values := f.GetBytesList().GetValue(), numbers(f)
	switch hot := slices.Index(values, 1); {
	case len(texts) == 1 && x.Numbers == nil:
		x.Texts = append(x.Texts, string(texts[0]))
	case len(values) == 1 && x.Texts == nil:
		x.Numbers = append(x.Numbers, values[0])
		x.FloatLabels = x.FloatLabels || f.GetFloatList() != nil
	case hot >= 0 && x.Texts == nil && slices.Min(values) == 0 &&
		len(slices.DeleteFunc(values, func(v float64) bool { return v == 0 })) == 1:
		x.Numbers = append(x.Numbers, float64(hot))
	default:
		return fmt.Errorf("feature %q must hold one label, of the same type in every record", x.layout.label)
	}
	return nil
}
