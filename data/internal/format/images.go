package format

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/data/internal/input"
	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/rawmem"
	"github.com/graphtrain/graphtrain/internal/words"
)

// imageFiles reads JPEG, PNG and the like. Only class folders give them labels.
type imageFiles struct{}

func (imageFiles) recognises(start fileStart) bool { return !start.gzipped && picture.Is(start.head) }

func (imageFiles) add(r *dataset.Request, found *collection, paths []string) error {
	if !r.NoLabels {
		return unlabelledf("%s: images have no labels of their own: name a directory with one folder for each class", found.Name)
	}
	found.splits[noSplit] = func() ([]*dataset.Part, error) { return readImageFiles(r, found.Name, store.PathsOf(paths), nil) }
	return nil
}

// headSize is how much of an image file is read on opening, for its header and its fingerprint.
const headSize = 64 << 10

func readClassFolders(r *dataset.Request, dir string, l listing) ([]*dataset.Part, error) {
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
	if inner, err := list(l.dirs[0]); err == nil && len(inner.dirs) > 1 && areSplits(r, inner.dirs) {
		r.Notef("%s: splits inside a class's folder are pooled; to keep them apart, arrange them as train/CLASS and test/CLASS",
			l.dirs[0])
	}
	if len(empty) > 0 {
		r.Notef("%s: empty folders: %s", dir, words.List(empty))
	}
	loose := slices.DeleteFunc(slices.Clone(l.files), func(path string) bool { return !picture.Extension.MatchString(path) })
	if len(loose) > 0 {
		r.Notef("%s: passed over %s outside the class folders, such as %s",
			dir, words.Count(len(loose), "image"), filepath.Base(loose[0]))
	}
	return readImageFiles(r, words.Printable(dir), files, func(file int) string {
		return filepath.Base(l.dirs[sort.SearchInts(ends, file+1)])
	})
}

// header is what opening learns of one image file.
type header struct {
	height, width, size   int32
	checksum              uint32
	colour, deep, bigTIFF bool
}

func (h header) addTo(images *input.Images, digest *store.Digest) {
	images.Add(int(h.height), int(h.width), h.colour, h.deep, int64(h.size))
	digest.Add(rawmem.Bytes([]uint32{uint32(h.size), h.checksum}))
}

// readImageFiles reads the headers of files, and keeps those that are images. classOf may be nil.
func readImageFiles(r *dataset.Request, name string, files *store.Paths, classOf func(file int) string) ([]*dataset.Part, error) {
	headers := make([]header, files.Len())
	err := r.InParallel("scanning "+name, files.Len(), func() func(int) error {
		buffer := make([]byte, 2*headSize)
		return func(i int) (err error) {
			path := files.At(i)
			headers[i], err = readHeader(path, buffer)
			if headers[i].bigTIFF && input.SkipsAsOlder(r) && r.Version() < tensor.ExactImages {
				return errors.New("this run began when a BigTIFF could not be read")
			}
			if errors.Is(err, picture.ErrNotImage) && !picture.Extension.MatchString(path) {
				return nil
			}
			return err
		}
	}, func(i int, err error) error {
		headers[i].size = -1
		return r.Reject(fmt.Errorf("%s: %w", words.Printable(files.At(i)), err))
	})
	if err != nil {
		return nil, err
	}
	images := &input.Images{}
	p := &dataset.Part{Name: name, Inputs: images}
	var digest store.Digest
	var others []int
	kept := make([]int, 0, len(headers))
	if classOf != nil {
		p.Labels.Texts = make([]string, 0, len(headers))
	}
	for i, h := range headers {
		if h.size == 0 {
			others = append(others, i)
		}
		if h.size <= 0 {
			continue
		}
		if kept = append(kept, i); classOf != nil {
			p.Labels.Texts = append(p.Labels.Texts, classOf(i))
		}
		h.addTo(images, &digest)
	}
	if len(others) > 0 {
		r.Notef("%s: passed over files that are not images (%s), such as %s",
			name, words.Thousands(len(others)), files.At(others[0]))
	}
	p.Count = len(kept)
	p.Place = func(index int) string { return files.At(kept[index]) }
	p.Digest = func() ([]byte, error) { return digest.Sum(), nil }
	images.Load = func(index int, resize func(int) []byte) error { return loadImage(p.Place(index), resize) }
	if p.Count == 0 {
		return []*dataset.Part{}, nil
	}
	return []*dataset.Part{p}, nil
}

func loadImage(path string, resize func(int) []byte) error {
	file, size, err := openImage(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.ReadFull(file, resize(int(size)))
	return store.Cause(err)
}

func openImage(path string) (*os.File, int64, error) {
	file, size, err := store.OpenRegular(path)
	if err == nil && size > picture.MaxFileSize {
		return nil, 0, errors.Join(picture.CheckSize(size), file.Close())
	}
	return file, size, err
}

func readHeader(path string, buffer []byte) (header, error) {
	file, size, err := openImage(path)
	if err != nil {
		return header{}, err
	}
	defer file.Close()
	return probeImage(file, size, buffer)
}

// probeImage reads a small file whole, and a large one's start and end unless its header needs more.
func probeImage(file io.ReaderAt, size int64, buffer []byte) (header, error) {
	head := buffer[:min(size, headSize)]
	tail := buffer[len(head):][:min(size-int64(len(head)), headSize/16)]
	if _, err := file.ReadAt(head, 0); err != nil {
		return header{}, store.Cause(err)
	}
	if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil && len(tail) > 0 {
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
	checksum := store.Checksum(buffer[:len(head)+len(tail)])
	return header{int32(info.Height), int32(info.Width), int32(size), checksum, info.Colour, info.Deep, picture.IsBigTIFF(head)}, nil
}
