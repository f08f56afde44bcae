package data

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"sync"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

// headSize is how much of an image file is read on opening, for its header and its fingerprint.
const headSize = 64 << 10

// scratch holds buffers for the bytes of one example.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// pictures are encoded images, with what their headers say.
type pictures struct {
	sizes  map[[2]int]int // counts by height and width
	colour bool
	bytes  int64
	// load reads an image into a buffer from resize.
	load func(index int, resize func(size int) []byte) error
}

func (p *pictures) add(height, width int, colour bool, size int64) {
	if p.sizes == nil {
		p.sizes = map[[2]int]int{}
	}
	p.sizes[[2]int{height, width}]++
	p.colour, p.bytes = p.colour || colour, p.bytes+size
}

func pictureDecoder(p *piece, schema Schema) (func(int, []byte) error, error) {
	if f := tensor.Input(schema); f.Name != tensor.ImageField || !canFit(3, tensor.LastAxis(f)) {
		return nil, fmt.Errorf("%s: these are image files, but the training data has %q of shape %v", p.name, f.Name, f.Shape)
	}
	return fromPixels(p.name, schema, func(index int, dst picture.Raster) error {
		return p.pictures.use(index, func(file []byte) error { return picture.Decode(file, dst) })
	})
}

// use passes on an image's file, which lasts until the call returns.
func (p *pictures) use(index int, with func(file []byte) error) error {
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	err := p.load(index, func(size int) []byte {
		if cap(*buffer) < size {
			*buffer = rawmem.Alloc(size + size/4)
		}
		*buffer = (*buffer)[:size]
		return *buffer
	})
	if err != nil {
		return err
	}
	return with(*buffer)
}

// holdsImages reports whether a directory has images, at most depth folders down. It looks at a few entries only.
func (o *opener) holdsImages(dir string, depth int) bool {
	const few = 32
	l, err := list(dir)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(l.files, picture.Extension.MatchString) ||
		slices.ContainsFunc(l.files[:min(len(l.files), few)], func(path string) bool {
			f, _ := o.sniff(path)
			return f == formatImage
		}) ||
		depth > 0 && slices.ContainsFunc(l.dirs[:min(len(l.dirs), few)], func(sub string) bool { return o.holdsImages(sub, depth-1) })
}

// walk appends the files under dir. It follows links, and refuses one that leads back to a folder above it.
func walk(dir string, files *store.Paths, above []os.FileInfo) error {
	l, err := list(dir)
	if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(above, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
		return fmt.Errorf("%s: this link leads back to a folder that holds it: remove it", words.Printable(dir))
	}
	files.Append(l.files...)
	for _, sub := range l.dirs {
		if err := walk(sub, files, append(above, info)); err != nil {
			return err
		}
	}
	return nil
}

func (o *opener) readClassFolders(dir string, l listing) ([]*piece, error) {
	top, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	var empty []string
	files, ends := &store.Paths{}, make([]int, len(l.dirs))
	for i, sub := range l.dirs {
		before := files.Len()
		if err := walk(sub, files, []os.FileInfo{top}); err != nil {
			return nil, err
		}
		if ends[i] = files.Len(); ends[i] == before {
			empty = append(empty, filepath.Base(sub))
		}
	}
	if inner, err := list(l.dirs[0]); err == nil && len(inner.dirs) > 1 && o.areSplits(inner.dirs) {
		o.notef("%s: splits inside a class's folder are pooled; to keep them apart, arrange them as train/CLASS and test/CLASS", l.dirs[0])
	}
	if len(empty) > 0 {
		o.notef("%s: empty folders: %s", dir, words.List(empty))
	}
	if loose := slices.DeleteFunc(slices.Clone(l.files), func(path string) bool { return !picture.Extension.MatchString(path) }); len(loose) > 0 {
		o.notef("%s: passed over %s outside the class folders, such as %s", dir, words.Count(len(loose), "image"), filepath.Base(loose[0]))
	}
	return o.readImageFiles(words.Printable(dir), files, func(file int) string {
		return filepath.Base(l.dirs[sort.SearchInts(ends, file+1)])
	})
}

// header is what opening learns of one image file.
type header struct {
	height, width, size int32
	checksum            uint32
	colour              bool
}

// readImageFiles reads the headers of files, and keeps those that are images. classOf may be nil.
func (o *opener) readImageFiles(name string, files *store.Paths, classOf func(file int) string) ([]*piece, error) {
	headers := make([]header, files.Len())
	err := o.inParallel("scanning "+name, files.Len(), func() func(int) error {
		buffer := make([]byte, 2*headSize)
		return func(i int) (err error) {
			path := files.At(i)
			if headers[i], err = readHeader(path, buffer); errors.Is(err, picture.ErrNotImage) && !picture.Extension.MatchString(path) {
				return nil
			}
			return err
		}
	}, func(i int, err error) error {
		headers[i].size = -1
		return o.reject(fmt.Errorf("%s: %w", words.Printable(files.At(i)), err))
	})
	if err != nil {
		return nil, err
	}
	p := &piece{name: name, pictures: &pictures{}}
	var digest store.Digest
	var others []int
	kept := make([]int, 0, len(headers))
	if classOf != nil {
		p.labels.texts = make([]string, 0, len(headers))
	}
	for i, h := range headers {
		if h.size == 0 {
			others = append(others, i)
		}
		if h.size <= 0 {
			continue
		}
		if kept = append(kept, i); classOf != nil {
			p.labels.texts = append(p.labels.texts, classOf(i))
		}
		p.pictures.add(int(h.height), int(h.width), h.colour, int64(h.size))
		digest.Add(rawmem.Bytes([]uint32{uint32(h.size), h.checksum}))
	}
	if len(others) > 0 {
		o.notef("%s: passed over files that are not images (%s), such as %s", name, words.Thousands(len(others)), files.At(others[0]))
	}
	p.count = len(kept)
	p.place = func(index int) string { return files.At(kept[index]) }
	p.digest = func() ([]byte, error) { return digest.Sum(), nil }
	p.pictures.load = func(index int, resize func(int) []byte) error {
		file, size, err := openImage(p.place(index))
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.ReadFull(file, resize(int(size)))
		return store.Cause(err)
	}
	if p.count == 0 {
		return []*piece{}, nil
	}
	return []*piece{p}, nil
}

func openImage(path string) (*os.File, int64, error) {
	file, size, err := store.OpenRegular(path)
	if err == nil && size > picture.MaxFileSize {
		return nil, 0, errors.Join(fmt.Errorf("the file has %d bytes; the limit for an image is 1 GiB", size), file.Close())
	}
	return file, size, err
}

// readHeader reads a small file whole, and a large one's start and end unless its header needs more.
func readHeader(path string, buffer []byte) (header, error) {
	file, size, err := openImage(path)
	if err != nil {
		return header{}, err
	}
	defer file.Close()
	head := buffer[:min(size, headSize)]
	tail := buffer[len(head):][:min(size-int64(len(head)), headSize/16)]
	if _, err := io.ReadFull(file, head); err != nil {
		return header{}, store.Cause(err)
	}
	if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
		return header{}, store.Cause(err)
	}
	info, err := picture.Probe(head, size)
	if len(tail) > 0 && picture.Is(head) && (err != nil || info.NeedsWholeFile()) {
		whole := make([]byte, size)
		if _, err := file.ReadAt(whole, 0); err != nil {
			return header{}, store.Cause(err)
		}
		info, err = picture.Probe(whole, size)
	}
	if err != nil {
		return header{}, err
	}
	return header{int32(info.Height), int32(info.Width), int32(size), store.Checksum(buffer[:len(head)+len(tail)]), info.Colour}, nil
}
