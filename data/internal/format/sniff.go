package format

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

// fileStart is what a format is told by.
type fileStart struct {
	path string
	// head is the first 512 bytes, unpacked if the file is gzipped.
	head    []byte
	gzipped bool
}

// sniff tells a file's format: by its contents, or else its name. Only then does text pass for a table.
func sniff(r *dataset.Request, path string) (*format, error) {
	start, err := readStart(r, path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", words.Printable(path), err)
	}
	if textName.MatchString(path) && isPlainText(r, start) {
		return formatOf(textFiles{}), nil
	}
	last := formats[len(formats)-1]
	if i := slices.IndexFunc(formats, func(f *format) bool { return f != last && f.reader.recognises(start) }); i >= 0 {
		return formats[i], nil
	}
	named := formatByName(path)
	if named != nil && named != last {
		return named, nil
	}
	for magic, advice := range unreadableFormats {
		if bytes.HasPrefix(start.head, []byte(magic)) {
			return nil, fmt.Errorf("%s is %s", words.Printable(path), advice)
		}
	}
	if named == nil && last.reader.recognises(start) && isPlainText(r, start) {
		return formatOf(textFiles{}), nil
	}
	if named == last || last.reader.recognises(start) {
		return last, nil
	}
	if textName.MatchString(path) {
		return nil, fmt.Errorf("%s holds a zero byte, so %s", words.Printable(path), table.ZeroByteAdvice)
	}
	return nil, fmt.Errorf("%s: unknown format; what can be read is %s", words.Printable(path), readableFormats)
}

func readStart(r *dataset.Request, path string) (fileStart, error) {
	file, size, err := store.OpenRegular(path)
	if err != nil {
		return fileStart{}, err
	}
	defer file.Close()
	head := make([]byte, 512)
	n, _ := file.ReadAt(head, 0) // the format's reader reports a failure
	start := fileStart{path: path, head: head[:n], gzipped: bytes.HasPrefix(head, []byte{0x1f, 0x8b})}
	if start.gzipped {
		start.head, _ = r.Pool.Stream(r.Ctx, path, file, size).Peek(len(head))
	}
	return start, nil
}

// formatByName returns nil if the name does not say.
func formatByName(path string) *format {
	for _, f := range formats {
		if f.fileName != nil && f.fileName.MatchString(path) {
			return f
		}
	}
	return nil
}

// formatOf returns a reader's row in formats.
func formatOf(of reader) *format {
	return formats[slices.IndexFunc(formats, func(f *format) bool { return f.reader == of })]
}

func isImageFile(r *dataset.Request, path string) bool {
	f, _ := sniff(r, path)
	return f == formatOf(imageFiles{})
}

// shardName matches the shards of TensorFlow's data sets, which have no extension.
var shardName = regexp.MustCompile(`-\d+-of-\d+(\.gz)?$`)

// lastResorts picks the workbooks out of a directory's files, and the JSON files that hold tables.
func lastResorts(r *dataset.Request, paths []string) map[*format][]string {
	byFormat := map[*format][]string{}
	for _, path := range paths {
		if f := formatByName(path); f != nil && f.lastResort {
			if found, _ := sniff(r, path); found == f {
				byFormat[f] = append(byFormat[f], path)
			}
		}
	}
	return byFormat
}

// dataFiles picks the data out of a directory's files.
func dataFiles(r *dataset.Request, paths []string) map[*format][]string {
	byFormat, archive := map[*format][]string{}, formatOf(cifarArchive{})
	for _, path := range paths {
		// Downloads often leave a file beside its unpacked copy.
		_, unpacked := slices.BinarySearch(paths, strings.TrimSuffix(path, ".gz"))
		if unpacked && strings.HasSuffix(path, ".gz") || picture.Extension.MatchString(path) {
			continue
		}
		f, err := sniff(r, path)
		if err != nil || f.commonStart {
			f = formatByName(path) // its reader reports what sniff could not open
		}
		if f == nil && shardName.MatchString(path) {
			f = formatOf(tfRecordFiles{})
		}
		if f != nil && !f.lastResort && f != formatOf(imageFiles{}) && (f != archive || strings.Contains(filepath.Base(path), "cifar")) {
			byFormat[f] = append(byFormat[f], path)
		}
	}
	delete(byFormat, formatOf(jsonLinesFiles{})) // beside other data it is metadata: see discoverTexts
	if len(byFormat) > 1 {
		delete(byFormat, archive) // it lies beside what was unpacked from it
	}
	return byFormat
}
