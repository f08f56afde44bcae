package tensor

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/words"
)

// The names of the fields that the built-in readers give and the built-in models take.
const (
	ImageField    = "image"
	FeaturesField = "features"
	LabelField    = "label"
)

// ExactImages is the Schema.Version from which image files keep 16 bits, and no fax TIFF is read as a negative.
const ExactImages = 1

// RichTables is the Schema.Version from which a table's numbers have quantiles, very many categories become an index,
// dates are read, codes keep their spelling, and rows of totals are left out.
const RichTables = 2

// WholeTables is the Schema.Version from which a table keeps its time zone, its lists, its nested records and the
// columns in its folders' names, and loses its personal identifiers and its rows whose label is NA.
// From it on, copies of an example also stay on one side of a split.
// A language model's text also keeps its white space, and gets no second start or end token.
const WholeTables = 3

// Field describes one tensor of an example. The built-in readers give "image" (uint8 or float32, height ×
// width × channels) or "features" (float32, one dimension), and "label" (an int32 class index, or one
// float32 for regression).
type Field struct {
	Name  string      `json:"name"`
	DType dtype.DType `json:"dtype"`
	// Shape is that of one example, without the batch dimension. That of a ragged field starts with Varying.
	Shape []int `json:"shape"`
	// Mean and Std standardise the field along its last axis. Nil leaves it as it is.
	Mean []float32 `json:"mean,omitempty"`
	Std  []float32 `json:"std,omitempty"`
	// NonNegative marks a regression's label that was never below 0 in training. No prediction is then below 0.
	NonNegative bool `json:"non_negative,omitempty"`
	// LogUpTo, if not 0, has such a label learned on a logarithmic scale, up to that value. It needs one Mean, above 0.
	LogUpTo float32 `json:"log_up_to,omitempty"`
}

// Schema describes the examples of a source, with all that is needed to read more files in the same way.
type Schema struct {
	Fields []Field `json:"fields"`
	// Task names what the labels are for, such as "classification". If it is empty, the fields decide.
	Task string `json:"task,omitempty"`
	// Classes names the values of "label". It is nil for regression.
	Classes []string `json:"classes,omitempty"`
	// NoFlip marks images, such as digits, that a Loader never mirrors.
	NoFlip bool `json:"no_flip,omitempty"`
	// White is the value of a white pixel in float images: 1, 255, 65535, or 0 if they are on no such scale.
	White float32 `json:"white,omitempty"`
	// InputName and LabelName are the feature, array or column that the input and the label came from.
	InputName string `json:"input_name,omitempty"`
	LabelName string `json:"label_name,omitempty"`
	// ValueNames names the numbers of a regression's label, if it has several.
	ValueNames []string `json:"value_names,omitempty"`
	// Columns says how the columns of a table become "features", in order.
	Columns []Column `json:"columns,omitempty"`
	// Preprocessing says how pictures become "image" for a pretrained model. Without it they are stretched to fit.
	Preprocessing *Preprocessing `json:"preprocessing,omitempty"`
	// Tokenization says how text becomes "tokens".
	Tokenization *Tokenization `json:"tokenization,omitempty"`
	// Forecast says how a table becomes the windows of a forecast.
	Forecast *Forecast `json:"forecast,omitempty"`
	// HeldOutBy names the column of times whose latest rows give the score.
	HeldOutBy string `json:"held_out_by,omitempty"`
	// Version is that of the rules by which files are read, so that a stored run reads them as it always did.
	Version int `json:"version,omitempty"`
}

// Field finds a field by name.
func (s Schema) Field(name string) (Field, bool) {
	for _, f := range s.Fields {
		if f.Name == name {
			return f, true
		}
	}
	return Field{}, false
}

// Size returns the bytes in one example of the field, or 0 if it is ragged.
func Size(f Field) int {
	count, _ := Elements(f.Shape)
	return count * f.DType.Size()
}

// CheckSchema reports a schema that no source could have.
func CheckSchema(s Schema) error {
	if len(s.Fields) == 0 {
		return errors.New("the data's schema has no fields")
	}
	for i, f := range s.Fields {
		if f.Name == "" || slices.ContainsFunc(s.Fields[:i], func(g Field) bool { return g.Name == f.Name }) {
			return fmt.Errorf("the data's field %q needs a name of its own", f.Name)
		}
		if _, taken := s.Field(f.Name + LengthsSuffix); taken && IsRagged(f) {
			return fmt.Errorf("the data's field %q has the name under which the lengths of %q are fed; rename it",
				f.Name+LengthsSuffix, f.Name)
		}
		if err := checkField(f); err != nil {
			return fmt.Errorf("the data's field %q: %w", f.Name, err)
		}
	}
	return nil
}

func checkField(f Field) error {
	if IsRagged(f) {
		if f.Shape = f.Shape[1:]; slices.Contains(f.Shape, Varying) {
			return errors.New("only the first axis of an example can vary")
		}
	}
	count, err := Elements(f.Shape)
	if err != nil {
		return err
	}
	if count == 0 {
		return fmt.Errorf("shape %v holds no values", words.Shape(f.Shape))
	}
	if err := checkDType(f.DType); err != nil {
		return err
	}
	if f.LogUpTo != 0 && (len(f.Mean) != 1 || !(f.Mean[0] > 0 && f.LogUpTo > 0 && f.LogUpTo <= math.MaxFloat32)) {
		return errors.New("a logarithmic scale needs one mean above 0, and a finite LogUpTo above 0")
	}
	if f.Mean == nil && f.Std == nil {
		return nil
	}
	if len(f.Mean) != LastAxis(f) || len(f.Std) != LastAxis(f) {
		return fmt.Errorf("shape %v needs %d means and deviations, got %d and %d",
			words.Shape(f.Shape), LastAxis(f), len(f.Mean), len(f.Std))
	}
	if FirstNonFinite(f.Mean) >= 0 || FirstNonFinite(f.Std) >= 0 || slices.Min(f.Std) <= 0 {
		return errors.New("means must be finite, and deviations finite and above 0")
	}
	return nil
}

// LastAxis returns the length of the axis that Mean and Std run along.
func LastAxis(f Field) int {
	if len(f.Shape) == 0 {
		return 1
	}
	return max(f.Shape[len(f.Shape)-1], 1) // a ragged vector has one mean
}

// CheckValues refuses non-finite floats, and labels that name no class.
func CheckValues(name string, t Tensor, classes int) error {
	switch {
	case t.dtype == dtype.Float32:
		return checkFinite(name, Values[float32](t))
	case t.dtype == dtype.Float64:
		return checkFinite(name, Values[float64](t))
	case name != LabelField || classes == 0:
		return nil
	case t.dtype == dtype.Int32:
		return checkLabels(Values[int32](t), classes)
	case t.dtype == dtype.Int64:
		return checkLabels(Values[int64](t), classes)
	}
	return checkLabels(t.mem, classes)
}

func checkFinite[T float32 | float64](name string, values []T) error {
	if i := FirstNonFinite(values); i >= 0 {
		return fmt.Errorf("value %d of %q is %v: every value must be finite", i, name, values[i])
	}
	return nil
}

// FirstNonFinite returns the index of the first NaN or infinity, or -1.
func FirstNonFinite[T float32 | float64](values []T) int {
	for i, v := range values {
		if !(math.Abs(float64(v)) <= math.MaxFloat64) {
			return i
		}
	}
	return -1
}

func checkLabels[T int32 | int64 | uint8](labels []T, classes int) error {
	for _, label := range labels {
		if label < 0 || int64(label) >= int64(classes) {
			return fmt.Errorf("label %d is out of range: there are %d classes, 0 to %d", label, classes, classes-1)
		}
	}
	return nil
}

// CheckExample checks that t is one example of the field.
func CheckExample(f Field, t Tensor) error {
	if err := t.Err(); err != nil {
		return fmt.Errorf("%q: %w", f.Name, err)
	}
	if t.dtype != f.DType || !Fits(t.shape, f.Shape) || t.starts != nil {
		return fmt.Errorf("%q is %v%v, but the schema says %v%v",
			f.Name, t.dtype, words.Shape(t.shape), f.DType, words.Shape(f.Shape))
	}
	return nil
}

// Input returns the first field that is not the label.
func Input(s Schema) Field {
	if i := slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name != LabelField }); i >= 0 {
		return s.Fields[i]
	}
	return Field{}
}

// View makes one example of the field out of mem, without copying it.
func View(f Field, mem []byte) Tensor {
	if IsRagged(f) {
		f.Shape = append([]int{len(mem) / positionSize(f.DType, f.Shape)}, f.Shape[1:]...)
	}
	return Tensor{dtype: f.DType, shape: f.Shape, mem: mem}
}

// Fold holds the indices of the examples that a model trains on, and of those that then score it.
type Fold struct{ Train, Test []int }
