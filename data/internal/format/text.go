package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/table"
	"github.com/graphtrain/graphtrain/internal/charset"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/words"
)

const languageAdvice = "; to learn the text itself, use --model gpt, a --pretrained language model, or --task language"

var textName = endsIn(`\.(txt|text|md|rst|eml)(\.gz)?`)

// textFiles reads plain text: for a language model all of it, and for a classifier a text from each file.
type textFiles struct{}

// recognises nothing, since only the request tells such a file from a table: see isPlainText.
func (textFiles) recognises(fileStart) bool { return false }

func (textFiles) add(r *dataset.Request, found *collection, paths []string) error {
	if r.IsLanguage() {
		addFiles(r, found, paths, filepath.Base, readProse)
		return nil
	}
	found.splits[noSplit] = func() ([]*dataset.Part, error) { return readTextFiles(r, found.Name, paths, nil) }
	return nil
}

// isPlainText decides about a file that would otherwise be read as a table.
func isPlainText(r *dataset.Request, start fileStart) bool {
	if r.IsLanguage() {
		return true
	}
	if !r.NoLabels || r.Schema == nil || r.Schema.Tokenization == nil || r.Schema.Columns != nil || (fastTextFiles{}).recognises(start) ||
		(conllFiles{}).recognises(start) {
		return false
	}
	lines := table.NewLineScanner(bufio.NewReader(bytes.NewReader(start.head)))
	lines.Scan()
	cells := strings.FieldsFunc(lines.Text(), func(c rune) bool { return strings.ContainsRune(",;\t|\"", c) })
	return !slices.ContainsFunc(cells, func(cell string) bool { return slices.Contains(r.Schema.Tokenization.Columns, cell) })
}

// isTextFile goes by the name, and by the contents for one without an extension, as a mail archive's are.
func isTextFile(r *dataset.Request, path string) bool {
	if filepath.Ext(path) != "" {
		return textName.MatchString(path)
	}
	start, err := readStart(r, path)
	return err == nil && table.IsText(start.head)
}

// isClassOfTexts reports whether a folder holds nothing but text files, where those need labels.
func isClassOfTexts(r *dataset.Request, dir string) bool {
	l, _ := list(dir) // a fault is reported when it is read
	return !r.IsLanguage() && !r.NoLabels && len(l.dirs) == 0 && len(l.files) > 0 &&
		!slices.ContainsFunc(l.files, func(path string) bool { return !textName.MatchString(path) })
}

// discoverTexts returns nil unless a directory holds JSON Lines or text files: in class folders, if they need labels.
func discoverTexts(r *dataset.Request, dir string, l listing) (*collection, error) {
	jsonLines := formatOf(jsonLinesFiles{})
	tables := slices.DeleteFunc(slices.Clone(l.files), func(path string) bool {
		return formatByName(path) != jsonLines || strings.HasSuffix(path, ".gz") && slices.Contains(l.files, path[:len(path)-3])
	})
	if len(tables) > 0 {
		return discoverFiles(r, dir, jsonLines, tables)
	}
	top, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	labelled := !r.IsLanguage() && !r.NoLabels
	var paths, classes, others []string
	add := func(path, class string) {
		if isTextFile(r, path) {
			paths, classes = append(paths, path), append(classes, class)
		} else {
			others = append(others, path)
		}
	}
	for i := 0; i < len(l.files) && !labelled; i++ {
		add(l.files[i], "")
	}
	for _, sub := range l.dirs {
		files := &store.Paths{}
		if err := walk(sub, files, []os.FileInfo{top}); err != nil {
			return nil, err
		}
		for i := range files.Len() {
			add(files.At(i), filepath.Base(sub))
		}
	}
	if len(paths) == 0 || r.Schema != nil && r.Schema.Tokenization == nil {
		return nil, nil
	}
	if len(others) > 0 {
		r.Notef("%s: passed over files that are not named as text, such as .txt (%s), such as %s",
			dir, words.Thousands(len(others)), others[0])
	}
	if !labelled {
		return discoverFiles(r, dir, formatOf(textFiles{}), paths)
	}
	found := newCollection(dir, "text folders")
	found.splits[noSplit] = func() ([]*dataset.Part, error) { return readTextFiles(r, found.Name, paths, classes) }
	return found, nil
}

// readTextFiles makes a table with a row for each file. classes may be nil.
func readTextFiles(r *dataset.Request, name string, paths, classes []string) ([]*dataset.Part, error) {
	header := r.Text // those of a table that the files go with; the text takes the first
	if r.Schema != nil {
		header = r.Schema.Tokenization.Columns
	} else if header == nil {
		r.Text, header = []string{"text"}, []string{"text"}
	}
	t, err := table.New(name, header)
	if err != nil {
		return nil, err
	}
	p := &dataset.Part{Name: name, Inputs: input.Table{Table: t}}
	var kept []string
	enough, cells := errors.New("a classifier reads no more than the first chunk"), make([]string, len(header))
	err = t.Fill(r.Pool, func(add table.AddRow) error {
		for i, path := range paths {
			r.ReportProgress("reading "+name, int64(i), int64(len(paths)))
			cells[0] = ""
			err := eachChunk(r, path, func(text string) error {
				if r.IsTagging() { // which reads all of it, and counts its characters
					cells[0] += text
					return nil
				}
				cells[0] = strings.TrimSpace(text)
				return enough
			})
			if err != nil && !errors.Is(err, enough) {
				err = r.Reject(err)
			} else if kept, err = append(kept, path), add(len(kept)+1, cells); classes != nil {
				p.Labels.Texts = append(p.Labels.Texts, classes[i])
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if len(paths) == 1 && strings.Contains(cells[0], "\n") && r.NoLabels {
		r.Notef("a file is one text; for a prediction for each line, give the lines on standard input")
	}
	p.Count, p.Place, p.Digest = len(kept), func(index int) string { return kept[index] }, sync.OnceValues(t.Blob.Digest)
	return []*dataset.Part{p}, err
}

func readProse(r *dataset.Request, path string) (*dataset.Part, error) {
	return &dataset.Part{Name: words.Printable(path), Count: 1, Prose: func(visit func(string) error) error {
		return eachChunk(r, path, visit)
	}}, nil
}

const chunkSize = 256 << 10

// eachChunk visits a file's text as UTF-8, with lines that end in LF, in chunks that part no token.
func eachChunk(r *dataset.Request, path string, visit func(string) error) error {
	name := words.Printable(path)
	file, size, err := store.OpenRegular(path)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer file.Close()
	in := r.Pool.Stream(r.Ctx, name, file, size)
	in.OnProgress(func(done, total int64) { r.ReportProgress("reading "+name, done, total) })
	chunks, line := bufio.NewScanner(table.PlainText(in.Reader)), 1
	chunks.Buffer(nil, 2*chunkSize)
	chunks.Split(splitChunk)
	for chunks.Scan() {
		var text strings.Builder
		for raw := range bytes.Lines(chunks.Bytes()) {
			if bytes.IndexByte(raw, 0) >= 0 {
				return fmt.Errorf("%s:%d: a zero byte, which no text has: remove it, or save the file as UTF-8", name, line)
			}
			text.Write(charset.Cell(raw))
			line += bytes.Count(raw, []byte{'\n'})
		}
		if err := visit(text.String()); err != nil {
			return err
		}
	}
	if err := chunks.Err(); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// splitChunk ends a chunk where a space follows a word, or failing that, between two characters.
func splitChunk(text []byte, atEnd bool) (int, []byte, error) {
	if len(text) <= chunkSize {
		if atEnd && len(text) > 0 {
			return len(text), text, nil
		}
		return 0, nil, nil
	}
	end := chunkSize
	for end > chunkSize/2 && (text[end] != ' ' || text[end-1] <= ' ') {
		end--
	}
	for i := 0; i < utf8.UTFMax && !utf8.RuneStart(text[end]); i++ {
		end--
	}
	return end, text[:end], nil
}
