package array

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	npyMagic     = "\x93NUMPY"
	maxNpyHeader = 64 << 10
	maxTextSize  = 64 << 10
	// A member of an .npz that is stored uncompressed is read in place, unverified, past this size.
	maxVerifiedMember = 1 << 30
)

// npyio reads whole arrays into memory and allocates what the header claims, so the header is read here.
var (
	npyDescr   = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([a-zA-Z])(\d*)[^'"]*['"]`)
	npyFortran = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// IsNpy reports whether a file starts as NumPy's .npy does.
func IsNpy(head []byte) bool { return bytes.HasPrefix(head, []byte(npyMagic)) }

// ReadNpy opens a .npy file.
func ReadNpy(s *store.Stream) (*Array, error) {
	a, err := readNpy(s)
	return named(s, a, err)
}

func readNpy(s *store.Stream) (*Array, error) {
	start, err := readHeader(s, len(npyMagic)+2)
	if err != nil {
		return nil, err
	}
	version := start[len(npyMagic)]
	if !IsNpy(start) || version < 1 || version > 3 {
		return nil, errors.New("not a .npy file of version 1, 2 or 3")
	}
	field, err := readHeader(s, 2*int(min(version, 2)))
	if err != nil {
		return nil, err
	}
	var length [4]byte
	copy(length[:], field)
	size := int(binary.LittleEndian.Uint32(length[:]))
	if size > maxNpyHeader {
		return nil, fmt.Errorf("the header claims to be %d bytes long; the limit is %d", size, maxNpyHeader)
	}
	header, err := readHeader(s, size)
	if err != nil {
		return nil, err
	}
	t, dims, fortran, err := parseNpyHeader(string(header))
	if err != nil {
		return nil, err
	}
	a, err := fromHeader(s, t, dims)
	if err == nil && fortran && a.Elements() > 1 && a.Count > 0 {
		err = a.toRowMajor(s.Pool())
	}
	return a, err
}

func parseNpyHeader(header string) (t Type, dims []int, fortran bool, err error) {
	descr, order := npyDescr.FindStringSubmatch(header), npyFortran.FindStringSubmatch(header)
	shape := npyShape.FindStringSubmatch(header)
	if order == nil || shape == nil {
		return t, nil, false, errors.New("the header is damaged")
	}
	if descr == nil {
		return t, nil, false, errors.New("structured arrays cannot be read: save plain arrays of numbers")
	}
	size, _ := strconv.Atoi(descr[3])
	t = Type{Kind: Kind(descr[2][0]), Size: size, BigEndian: descr[1] == ">" && size > 1}
	valid := false
	switch t.Kind {
	case 'O':
		return t, nil, false, errors.New("the array holds pickled Python objects: save it with astype(float) or astype(str)")
	case Bool, Unsigned, Signed, Float:
		valid = slices.Contains([]int{1, 2, 4, 8}, size) && (t.Kind != Float || size > 1)
	case Unicode:
		t.Size, t.BigEndian, valid = 4*size, descr[1] == ">", size > 0 && size <= maxTextSize
	case Bytes:
		valid = size > 0 && size <= maxTextSize
	}
	if !valid {
		return t, nil, false, fmt.Errorf("elements of type %s%.8s cannot be read: save integers, floats or strings",
			descr[2], descr[3])
	}
	for _, text := range strings.FieldsFunc(shape[1], func(r rune) bool { return r == ',' || r == ' ' || r == 'L' }) {
		dim, err := strconv.Atoi(text)
		if err != nil || dim < 0 {
			return t, nil, false, fmt.Errorf("the header claims a dimension of %.30q", text)
		}
		dims = append(dims, dim)
	}
	return t, dims, order[1] == "True", nil
}

// toRowMajor rewrites an array in Fortran order, as pandas often gives, a block of rows at a time.
func (a *Array) toRowMajor(pool *store.Pool) error {
	size, rowSize := a.Type.Size, a.RowSize()
	rows := min(a.Count, max(1, 16<<20/rowSize))
	block, column := make([]byte, rows*rowSize), make([]byte, rows*size)
	blob, err := pool.Spool(func(w io.Writer) error {
		for first := 0; first < a.Count; first += rows {
			n := min(rows, a.Count-first)
			for element := range a.Elements() {
				place := 0 // of this element within a row, in row-major order
				for axis, rest := 0, element; axis < len(a.Shape); axis++ {
					place, rest = place*a.Shape[axis]+rest%a.Shape[axis], rest/a.Shape[axis]
				}
				if err := a.Blob.Read(column[:n*size], int64(element*a.Count+first)*int64(size)); err != nil {
					return err
				}
				for i := range n {
					copy(block[i*rowSize+place*size:], column[i*size:(i+1)*size])
				}
			}
			if _, err := w.Write(block[:n*rowSize]); err != nil {
				return err
			}
		}
		return nil
	})
	a.Blob = blob
	return err
}

// Member is an array in an .npz file, not yet read.
type Member struct {
	Key  string
	Read func() (*Array, error)
}

// ListNpz returns the arrays of an .npz file.
func ListNpz(ctx context.Context, pool *store.Pool, name string, file io.ReaderAt, size int64) ([]Member, error) {
	archive, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("%s: the archive is cut short or damaged: %w", name, err)
	}
	var members []Member
	for _, f := range archive.File {
		key, ok := strings.CutSuffix(f.Name, ".npy")
		if !ok {
			continue
		}
		place := name + ":" + words.Printable(key)
		members = append(members, Member{Key: key, Read: func() (*Array, error) {
			offset, err := f.DataOffset()
			if err != nil || f.CompressedSize64 > uint64(max(size-offset, 0)) {
				return nil, fmt.Errorf("%s: the archive is cut short or damaged", place)
			}
			stored := int64(f.CompressedSize64)
			if f.Method == zip.Store && stored > maxVerifiedMember {
				return ReadNpy(pool.Stream(ctx, place, io.NewSectionReader(file, offset, stored), stored))
			}
			in, err := f.Open()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", place, err)
			}
			a, err := ReadNpy(pool.Packed(ctx, place, in, stored))
			return a, errors.Join(err, in.Close())
		}})
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("%s: a zip archive with no NumPy arrays: unpack it, or save a workbook as CSV", name)
	}
	return members, nil
}
