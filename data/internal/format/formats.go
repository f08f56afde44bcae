// Package format finds the data at a path, and reads it into parts.
//
// To add a format, write a file with a type that implements reader, and give it a row in formats.
package format

import (
	"regexp"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/picture"
)

// reader is what a format implements.
type reader interface {
	// recognises reports whether a file starts as those of this format do.
	recognises(start fileStart) bool
	// add sorts files of this format into the splits of found. A split is read only when it is needed.
	add(r *dataset.Request, found *collection, paths []string) error
}

// format is a row of the table.
type format struct {
	// name is the one that users are told.
	name   string
	reader reader
	// fileName decides where no reader recognises the contents, so that a damaged file meets its own reader.
	fileName *regexp.Regexp
	// commonStart is set if other files start alike, as any zip or text does. In a folder, only fileName then counts.
	commonStart bool
	// lastResort is set if such files often describe the data beside them. In a folder, they count only if there is no other.
	lastResort bool
}

// formats are tried in order.
var formats = []*format{
	{name: "image", reader: imageFiles{}, fileName: picture.Extension},
	{name: "TFRecord", reader: tfRecordFiles{}, fileName: endsIn(`\.tfrec(ords?)?(-\d+-of-\d+)?(\.gz)?`)},
	{name: "NumPy .npy", reader: npyFiles{}, fileName: endsIn(`\.npy(\.gz)?`)},
	{name: "Excel", reader: workbookFiles{}, fileName: endsIn(`\.xls[xm]`), commonStart: true, lastResort: true},
	{name: "NumPy .npz", reader: npzFiles{}, fileName: endsIn(`\.npz`), commonStart: true},
	{name: "CIFAR archive", reader: cifarArchive{}},
	{name: "CIFAR binary", reader: cifarFiles{}, fileName: cifarName},
	{name: "IDX", reader: idxFiles{}, fileName: endsIn(`(ubyte|\.idx)(\.gz)?`)},
	{name: "Parquet", reader: parquetFiles{}, fileName: endsIn(`\.(parquet|pq)`)},
	{name: "JSON Lines", reader: jsonLinesFiles{}, fileName: endsIn(`\.(jsonl|ndjson)(\.gz)?`), commonStart: true},
	{name: "JSON", reader: jsonFiles{}, fileName: endsIn(`\.json(\.gz)?`), commonStart: true, lastResort: true},
	{name: "fastText", reader: fastTextFiles{}},
	{name: "CoNLL", reader: conllFiles{}, fileName: endsIn(`\.(conll|iob2?|bio|bioes|bmes)(\.gz)?`)},
	{name: "text", reader: textFiles{}, commonStart: true},
	// Any text passes for a table, so this row stays last.
	{name: "table", reader: csvFiles{}, fileName: endsIn(`\.(csv|tsv|tab)(\.gz)?`), commonStart: true},
}

const readableFormats = "image and text folders, CSV, TSV, Excel, Parquet, JSON, JSON Lines, fastText, CoNLL, TFRecord, .npy, .npz, IDX and CIFAR binary files"

// unreadableFormats has advice by the first bytes of a file that no format above has claimed.
var unreadableFormats = map[string]string{
	"\x89HDF":          "an HDF5 file: save its arrays with numpy.savez",
	"\xd0\xcf\x11\xe0": "an Excel workbook of the older kind, or with a password: save it as .xlsx, without one",
	"\x80\x02":         "a Python pickle: use CIFAR's binary version, or save the arrays with numpy.savez",
	"\x80\x04\x95":     "a Python pickle: save the arrays with numpy.savez",
	"\x80\x05\x95":     "a Python pickle: save the arrays with numpy.savez",
}

func endsIn(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?i)` + pattern + `$`) }
