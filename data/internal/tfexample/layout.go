package tfexample

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/data/internal/picture"
	"github.com/graphtrain/graphtrain/internal/array"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/words"
)

// ErrNoLabel reports records in which no feature is the label.
var ErrNoLabel = errors.New("name the label with --label")

var (
	usualInputs = []string{
		"image", "image/encoded", "image_raw", "img", "img_raw", "image_bytes", "images", "pixels", "features", "x", "data",
	}
	usualLabels = []string{"label", "image/class/label", "labels", "class", "target", "y"}
)

type features map[string]*pb.Feature

// layout is what the first record shows, and the others must follow.
type layout struct {
	inputs []string
	label  string
	// encoded is set for image files. Other inputs are rows of size bytes.
	encoded bool
	element array.Type
	shape   []int
	size    int
}

func (l *layout) inputName() string { return strings.Join(l.inputs, ",") }

func (all features) first(names ...string) string {
	for _, name := range names {
		if all[name] != nil {
			return name
		}
	}
	return ""
}

func chooseLayout(all features, options Options) (*layout, error) {
	names := slices.Sorted(maps.Keys(all))
	l := &layout{label: cmp.Or(all.first(options.LikelyLabel), all.first(usualLabels...)), element: array.Float32}
	if options.Label != "" {
		l.label = all.first(options.Label)
	}
	if l.label == "" && !options.NoLabels {
		return nil, fmt.Errorf("the features are %s: %w", words.List(names), ErrNoLabel)
	}
	if likely, _, _ := strings.Cut(options.LikelyInput, ","); options.Input == "" && all[likely] != nil {
		options.Input = options.LikelyInput
	}
	candidates := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == l.label })
	l.inputs = chooseInputs(all, candidates, options.Input)
	if len(l.inputs) == 0 || slices.ContainsFunc(l.inputs, func(name string) bool { return all[name] == nil }) {
		return nil, fmt.Errorf("the features are %s: name the input with --input", words.List(names))
	}
	if options.NoLabels {
		l.label = ""
	}
	files := all[l.inputs[0]].GetBytesList().GetValue()
	if len(l.inputs) == 1 && len(files) == 1 {
		l.element, l.encoded = array.Uint8, picture.Is(files[0])
	}
	input, err := l.input(all)
	if err != nil || l.encoded {
		return l, err
	}
	l.size = len(input)
	l.shape = []int{l.size / l.element.Size}
	dimension := func(names ...string) int {
		if values := numbers(all[all.first(names...)]); len(values) == 1 && values[0] >= 1 && values[0] <= MaxRecordSize {
			return int(values[0])
		}
		return 0
	}
	height, width := dimension("height", "image/height", "rows"), dimension("width", "image/width", "cols")
	if len(l.inputs) == 1 && height*width > 0 && l.shape[0]%(height*width) == 0 {
		channels, stated := l.shape[0]/(height*width), dimension("depth", "channels", "image/channels")
		if stated != 0 && stated != channels {
			return nil, fmt.Errorf("feature %q has %d values, not %d×%d×%d: raw images must have 8 bits a value",
				l.inputs[0], l.shape[0], height, width, stated)
		}
		l.shape = []int{height, width, channels}
	}
	return l, nil
}

// chooseInputs takes the named features, or else a usual name, the first image, or all the numbers.
func chooseInputs(all features, candidates []string, given string) []string {
	if all[given] != nil && given != "" {
		return []string{given}
	}
	if given != "" {
		return strings.Split(given, ",")
	}
	for _, name := range usualInputs {
		// A lone number called x is one column among others.
		if slices.Contains(candidates, name) && len(numbers(all[name])) != 1 {
			return []string{name}
		}
	}
	var numeric []string
	for _, name := range candidates {
		files := all[name].GetBytesList().GetValue()
		if len(files) == 1 && picture.Is(files[0]) {
			return []string{name}
		}
		if len(files) == 0 {
			numeric = append(numeric, name)
		}
	}
	if len(numeric) < len(candidates) {
		return nil // leaving the text out would be a silent choice
	}
	return numeric
}

// input returns an example's image file, raw bytes, or numbers as float32.
func (l *layout) input(all features) ([]byte, error) {
	var input []byte
	for _, name := range l.inputs {
		if l.element == array.Uint8 {
			files := all[name].GetBytesList().GetValue()
			if len(files) != 1 || len(files[0]) == 0 {
				return nil, fmt.Errorf("feature %q must hold one string of bytes", name)
			}
			input = files[0]
			break
		}
		values := numbers(all[name])
		if len(values) == 0 {
			return nil, fmt.Errorf("feature %q holds no numbers", name)
		}
		for _, v := range values {
			input = binary.LittleEndian.AppendUint32(input, math.Float32bits(float32(v)))
		}
	}
	if l.size != 0 && len(input) != l.size {
		return nil, fmt.Errorf("%q has %d values, but %d in the first record",
			l.inputName(), len(input)/l.element.Size, l.size/l.element.Size)
	}
	return input, nil
}

func numbers(f *pb.Feature) []float64 {
	var values []float64
	for _, v := range f.GetInt64List().GetValue() {
		values = append(values, float64(v))
	}
	for _, v := range f.GetFloatList().GetValue() {
		values = append(values, float64(v))
	}
	return values
}
