package data

import (
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// DType is the type of a tensor's elements.
type DType = dtype.DType

// The element types that a Tensor can hold.
const (
	Float32 = dtype.Float32
	Float64 = dtype.Float64
	Int32   = dtype.Int32
	Int64   = dtype.Int64
	Uint8   = dtype.Uint8
	Bool    = dtype.Bool
)

// Element is a Go type that a Tensor can hold: float32, float64, int32, int64, uint8 or bool.
type Element = tensor.Element

// Tensor is an array in row-major order. Copies of a Tensor share its memory.
//
// A function that cannot make the tensor it was asked for returns one whose Err says why.
// Everything that takes a Tensor checks Err, so a Batch can be written as one literal.
//
//	DType() DType             // the type of the elements
//	Shape() []int             // a copy of the dimensions
//	Bytes() []byte            // the tensor's own memory, in the machine's byte order
//	Err() error               // why the tensor could not be made, or nil
//	Rows(from, to int) Tensor // a view of the rows from (included) to to (excluded) of the first dimension
//	Convert(dt DType) Tensor  // the values as type dt, by Go's conversion rules; true is 1, and all but 0 is true
//	Lengths() []int           // each row's size along the second dimension, or nil if there is none
//	Padded() Tensor           // a [Ragged] tensor with its rows filled with zeros up to the longest, and at least to 1
//
// Convert and Padded return a tensor that needs no change as it is.
type Tensor = tensor.Tensor

// Batch holds tensors by name. It is a map[string]Tensor.
type Batch = tensor.Batch

// Shard is one loader's part of a global batch.
//
//	Batch  Batch // Count rows, or one filler row if Count is 0; valid until the next iteration
//	Offset int   // the place of the first row in the global batch
//	Count  int
//	Total  int   // the rows in the global batch
//
//	Indices []int // each row's index in the source
type Shard = tensor.Shard

// Fold holds the indices of the examples that a model trains on, and of those that then score it.
//
//	Train, Test []int
type Fold = tensor.Fold

// Field describes one tensor of an example. The built-in readers give "image" (uint8 or float32, height ×
// width × channels) or "features" (float32, one dimension), and "label" (an int32 class index, or one
// float32 for regression).
//
//	Name  string
//	DType DType
//	Shape []int     // of one example, without the batch dimension; a ragged one starts with Varying
//	Mean  []float32 // with Std, standardises the field along its last axis; nil leaves it as it is
//	Std   []float32
//
// A regression's label has two more:
//
//	NonNegative bool    // it was never below 0 in training, so no prediction is
//	LogUpTo     float32 // if not 0, it is learned on a logarithmic scale, up to this value
type Field = tensor.Field

// Schema describes the examples of a source, with all that is needed to read more files in the same way.
//
//	Fields    []Field
//	Task      string   // what the labels are for, such as "classification"; if empty, the fields decide
//	Classes   []string // the names of the values of "label"; nil for regression
//	NoFlip    bool     // marks images, such as digits, that a Loader never mirrors
//	White     float32  // the value of a white pixel in float images: 1, 255, 65535, or 0 if they are on no such scale
//	InputName string   // the feature, array or column that the input came from
//	LabelName string   // likewise for the label
//	Columns   []Column // how the columns of a table become "features", in order
//
//	ValueNames    []string       // the names of a regression's numbers, if it has several
//	Preprocessing *Preprocessing // how pictures become "image"; nil stretches them to fit
//	Tokenization  *Tokenization  // how text becomes "tokens"
//	Forecast      *Forecast      // how a table becomes the windows of a forecast
//	HeldOutBy     string         // the column of times whose latest rows give the score
//	Version       int            // of the rules by which files are read, which a stored run keeps
//
//	Field(name string) (Field, bool) // finds a field by name
type Schema = tensor.Schema

// Column says how one column of a table becomes features.
//
//	Name       string
//	Categories []string // one feature for each value, which is 1 in the rows that hold it; nil for a number
//	Indexed    bool     // gives one feature instead: the value's place in Categories, from 1, or 0 if it is not there
//	Fill       float32  // stands in for an empty cell of a number
//	MarkEmpty  bool     // adds a feature after the number, which is 1 where the cell was empty
//
//	Quantiles []float32 // of a number: evenly spaced, from the training split's least value to its greatest
//	Offset    float64   // is subtracted from a number whose last digits a float32 would lose
//	Verbatim  bool      // compares numbers as they are written, so that 007 is not 7
//
//	DecimalComma bool // the training file had such marks
//
// A column of dates is several Columns of one Name, each with a Part.
//
//	Part      string // "trend", "weekday", "month", "day", "year_sin", "year_cos", "hour" or "clock"
//	DateOrder string // "dmy", "mdy" or "ymd", for dates such as 01/02/03
//	DateUnit  string // where a number is a date: "s", "ms", "us", "ns", "excel" or "yyyymmdd"
//
//	Zones []string // other times are converted to the first; nil takes clocks as they are written
type Column = tensor.Column

// Preprocessing turns a picture into a pretrained model's input: resize it, cut out the centre, and normalise.
//
//	Resize      int        // the new length of the shorter side; the longer keeps its proportion, rounded down
//	Squash      bool       // gives both sides that length
//	Filter      string     // "bilinear" or "bicubic", antialiased as in Pillow
//	Size        int        // the height and width of the centre, at most Resize
//	RoundToEven bool       // rounds an offset of half a pixel to the even number, as timm does, instead of down
//	Mean, Std   [3]float64 // each channel, from 0 to 255, becomes (value - Mean) / Std
//
//	WithSize(size int) Preprocessing // for another input size, keeping the same share of each picture
type Preprocessing = tensor.Preprocessing

// Tokenization turns text into the int32 ids of the ragged field "tokens". It comes from a pretrained model, or with data or a run.
//
//	Columns    []string // those of a table that hold the text; several are joined with line breaks
//	Vocabulary int      // one more than the largest id
//	MaxLength  int      // the most tokens in an example
//	Context    int      // the most that the model takes
//	Language   bool     // for a language model, whose data also has "next_tokens": the id after each, or -1 if it is not learned
//	Start, End []int32  // a language model's texts begin with Start, and end at any of End
//
//	Encode(text string) (ids []int32, cut bool, err error) // as a classifier takes it: with special tokens, and cut to MaxLength
//	Decode(ids []int32) (string, error)                    // without special tokens
type Tokenization = tensor.Tokenization

// Forecast says how a table becomes series, and they become windows. Among its fields are these:
//
//	Horizon int      // the steps to forecast
//	Context int      // the most steps before them that a forecast reads
//	Series  []string // the columns that tell the series apart
//	Time    Column
//	Seasons []int    // in steps, the shortest first; {1} if there is none
type Forecast = tensor.Forecast

// Of makes a tensor of values, without copying them. With no shape it has one dimension.
func Of[T Element](values []T, shape ...int) Tensor { return tensor.Of(values, shape...) }

// Varying stands for the length in the shape of a ragged field or tensor, whose examples differ in length.
const Varying = tensor.Varying

// Ragged makes a tensor of shape [len(rows), Varying, inner...] out of a copy of the rows. Its values are theirs, one row
// after another. A model gets it padded, and can ask for its mask.
func Ragged[T Element](rows [][]T, inner ...int) Tensor { return tensor.Ragged(rows, inner...) }

// Scalar makes a tensor with no dimensions.
func Scalar[T Element](v T) Tensor { return tensor.Scalar(v) }

// Zeros allocates a tensor. With no shape it is a scalar.
func Zeros(dt DType, shape ...int) Tensor { return tensor.Zeros(dt, shape...) }

// Values returns the tensor's own memory, or nil if its elements are not of type T.
func Values[T Element](t Tensor) []T { return tensor.Values[T](t) }
