package data

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/data/internal/tfexample"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

// format is a kind of file, by the name that users are told.
type format string

const (
	formatImage    format = "image"
	formatIDX      format = "IDX"
	formatNpy      format = "NumPy .npy"
	formatNpz      format = "NumPy .npz"
	formatCIFAR    format = "CIFAR binary"
	formatTar      format = "CIFAR archive"
	formatTFRecord format = "TFRecord"
	formatTable    format = "table"
	formatFolders  format = "image folders"
)

const readableFormats = "image folders, CSV, TSV, TFRecord, .npy, .npz, IDX and CIFAR binary files"

// formatByName decides where the contents do not: CIFAR has no header, and a damaged file should meet its own reader.
var formatByName = map[format]*regexp.Regexp{
	formatIDX:      regexp.MustCompile(`(?i)(ubyte|\.idx)(\.gz)?$`),
	formatNpy:      regexp.MustCompile(`(?i)\.npy(\.gz)?$`),
	formatNpz:      regexp.MustCompile(`(?i)\.npz$`),
	formatCIFAR:    regexp.MustCompile(`(?i)\.bin(\.gz)?$`),
	formatTFRecord: regexp.MustCompile(`(?i)\.tfrec(ords?)?(-\d+-of-\d+)?(\.gz)?$`),
	formatTable:    regexp.MustCompile(`(?i)\.(csv|tsv|tab)(\.gz)?$`),
	formatImage:    picture.Extension,
}

var unreadableFormats = map[string]string{
	"PAR1":             "a Parquet file: export it as CSV",
	"\x89HDF":          "an HDF5 file: save its arrays with numpy.savez",
	"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
	"\x80\x02":         "a Python pickle: use CIFAR's binary version, or save the arrays with numpy.savez",
	"\x80\x04\x95":     "a Python pickle: save the arrays with numpy.savez",
	"\x80\x05\x95":     "a Python pickle: save the arrays with numpy.savez",
	"{\"":              "JSON: export it as CSV",
	"[{":               "JSON: export it as CSV",
}

// sniff tells a file's format.
func (o *opener) sniff(path string) (format, error) {
	name := words.Printable(path)
	file, size, err := store.OpenRegular(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	defer file.Close()
	head := make([]byte, 512)
	n, _ := file.ReadAt(head, 0)
	if head = head[:n]; picture.Is(head) {
		return formatImage, nil
	}
	head, _ = o.pool.Stream(o.ctx, name, file, size).Peek(512)
	switch {
	case tfexample.Is(head):
		return formatTFRecord, nil
	case array.IsNpy(head):
		return formatNpy, nil
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return formatNpz, nil
	case len(head) == 512 && bytes.HasPrefix(head[257:], []byte("ustar")):
		return formatTar, nil
	case array.IsIDX(head) && !formatByName[formatCIFAR].MatchString(path):
		return formatIDX, nil
	}
	for f, pattern := range formatByName {
		if f != formatTable && pattern.MatchString(path) {
			return f, nil
		}
	}
	for magic, advice := range unreadableFormats {
		if bytes.HasPrefix(head, []byte(magic)) {
			return "", fmt.Errorf("%s is %s", name, advice)
		}
	}
	if table.IsText(head) || formatByName[formatTable].MatchString(path) {
		return formatTable, nil
	}
	return "", fmt.Errorf("%s: unknown format; what can be read is %s", name, readableFormats)
}
