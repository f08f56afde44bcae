package data

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/third_party/fashionmnist"
)

// mirrorEnvVar names a server that has each file at /NAME/FILE, for machines that cannot reach the publishers.
const mirrorEnvVar = "GRAPHTRAIN_DATA_MIRROR"

// namedSet is a public data set that is downloaded once.
type namedSet struct {
	format  format
	address string
	files   []remoteFile
	// installed is where a system package puts the same files.
	installed string
	classes   []string
	digits    bool
}

type remoteFile struct{ name, sha256 string }

var fashionClasses = []string{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"}

// The addresses and sums are those that TensorFlow Datasets pins, in its url_checksums directory.
var namedSets = map[string]namedSet{
	"fashion-mnist": {
		format: formatIDX, classes: fashionClasses, installed: "/usr/share/datasets/fashion-mnist",
		address: "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
		files: []remoteFile{
			{"train-images-idx3-ubyte.gz", "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"},
			{"train-labels-idx1-ubyte.gz", "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"},
			{"t10k-images-idx3-ubyte.gz", "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"},
			{"t10k-labels-idx1-ubyte.gz", "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"},
		},
	},
	"mnist": {
		format: formatIDX, classes: numberedClasses(10), digits: true,
		address: "https://storage.googleapis.com/cvdf-datasets/mnist/",
		files: []remoteFile{
			{"train-images-idx3-ubyte.gz", "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"},
			{"train-labels-idx1-ubyte.gz", "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"},
			{"t10k-images-idx3-ubyte.gz", "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"},
			{"t10k-labels-idx1-ubyte.gz", "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"},
		},
	},
	"cifar10": {
		format: formatTar, address: "https://www.cs.toronto.edu/~kriz/",
		files: []remoteFile{{"cifar-10-binary.tar.gz", "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}},
	},
}

func (o *opener) discoverNamed(name string, set namedSet) (*collection, error) {
	var paths []string
	for _, file := range set.files {
		path, err := o.fetch(name, set, file)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	found, err := o.discoverFiles(name, set.format, paths)
	if err != nil {
		return nil, err
	}
	found.format, found.digits = "", set.digits
	if set.classes != nil {
		found.nameClasses(set.classes)
	}
	return found, nil
}

func (o *opener) fetch(name string, set namedSet, file remoteFile) (string, error) {
	if path := filepath.Join(set.installed, file.name); set.installed != "" {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	cache, err := download.CacheDir()
	if err != nil {
		return "", err
	}
	spec := download.Spec{URL: set.address + file.name, SHA256: file.sha256}
	if mirror := os.Getenv(mirrorEnvVar); mirror != "" {
		spec.URL = strings.TrimRight(mirror, "/") + "/" + name + "/" + file.name
	}
	path := filepath.Join(cache, "data", name, file.name)
	err = download.File(o.ctx, spec, path, func(done, total int64) { o.progress("downloading "+file.name, done, total) })
	if err != nil {
		return "", fmt.Errorf("%s: %w; put the file at %s yourself, or set %s", name, err, path, mirrorEnvVar)
	}
	return path, nil
}

func (o *opener) discoverSample() (*collection, error) {
	entries, err := fs.ReadDir(fashionmnist.Files, ".")
	if err != nil {
		return nil, err
	}
	var arrays []namedArray
	for _, entry := range entries {
		arrays = append(arrays, newNamedArray(entry.Name(), func() (*array.Array, error) {
			packed, err := fashionmnist.Files.ReadFile(entry.Name())
			if err != nil {
				return nil, err
			}
			return array.ReadIDX(o.pool.Stream(o.ctx, entry.Name(), bytes.NewReader(packed), int64(len(packed))))
		}))
	}
	found := newCollection("Embedded sample of Fashion-MNIST", "")
	o.addArrays(found, found.name, arrays, noSplit)
	found.nameClasses(fashionClasses)
	found.sample = true
	return found, nil
}

// nameClasses gives names to the labels of every split.
func (c *collection) nameClasses(classes []string) {
	for s, read := range c.splits {
		c.splits[s] = func() ([]*piece, error) {
			pieces, err := read()
			for _, p := range pieces {
				p.labels.classes = append([]string(nil), classes...)
			}
			return pieces, err
		}
	}
}
