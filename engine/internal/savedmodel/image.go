package savedmodel

import (
	"fmt"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
)

// This file says in stock ops what data/internal/picture does in Go. A size is a vector: height, then width.

const white16 = 1<<16 - 1

// prepareImage turns one encoded file into the schema's image, as floats.
func (b *builder) prepareImage(file ir.Value, schema *tensor.Schema) ir.Value {
	field, _ := schema.Field(tensor.ImageField)
	jpeg := b.function("prepare_jpeg", dtype.String, func(b *builder, file ir.Value) ir.Value { return b.prepareJPEG(file, schema) })
	png := b.function("prepare_png", dtype.String, func(b *builder, file ir.Value) ir.Value {
		colour, alpha := b.decodePNG(file)
		pixels := b.overWhite(colour, alpha, schema)
		return b.fit(pixels, b.sizeOf(pixels), b.apply("Identity", 1.0), b.orientation(file, "eXIf"), schema)
	})
	other := b.function("prepare_gif_or_bmp", dtype.String, func(b *builder, file ir.Value) ir.Value {
		pixels := b.decodeGIFOrBMP(file)
		return b.fit(pixels, b.sizeOf(pixels), b.apply("Identity", 1.0), b.apply("Identity", []int32{0, 0, 0}), schema)
	})
	startsWith := func(magic string) ir.Value {
		return b.apply("Equal", b.apply("Substr", file, 0, len(magic)), magic)
	}
	format := b.apply("SelectV2", startsWith("\xff\xd8\xff"), 0, b.apply("SelectV2", startsWith("\x89PNG"), 1, 2))
	pixels := b.choose(format, file, dtype.Float32, jpeg, png, other)
	if field.DType != dtype.Uint8 {
		pixels = b.apply("Mul", pixels, float64(schema.White)/white)
	}
	return pixels
}

// prepareJPEG lets the decoder shrink the image by 2, 4 or 8, as long as it stays as large as is needed.
// A pretrained model's images are decoded whole, as Pillow does.
func (b *builder) prepareJPEG(file ir.Value, schema *tensor.Schema) ir.Value {
	decoder := func(ratio int) func(*builder, ir.Value) ir.Value {
		return func(b *builder, file ir.Value) ir.Value {
			return b.apply("DecodeJpeg", file, ir.Attrs{"channels": 3, "ratio": ratio, "dct_method": "INTEGER_ACCURATE"})
		}
	}
	size, orientation := b.at(b.apply("ExtractJpegShape", file), []int32{0, 1}), b.orientation(file, `Exif\x00\x00`)
	if schema.Preprocessing != nil {
		return b.fit(decoder(1)(b, file), size, b.apply("Identity", 1.0), orientation, schema)
	}
	var decoders []*pb.NameAttrList
	for _, ratio := range []int{1, 2, 4, 8} {
		decoders = append(decoders, b.function(fmt.Sprint("decode_jpeg_", ratio), dtype.String, decoder(ratio)))
	}
	upright := b.at(size, b.uprightAxes(orientation))
	room := b.apply("Min", b.apply("FloorDiv", upright, b.resized(upright, schema)), 0)
	halvings := b.apply("Sum", b.cast(b.apply("GreaterEqual", room, []int32{2, 4, 8}), dtype.Int32), 0)
	return b.fit(b.choose(halvings, file, dtype.Uint8, decoders...), size, b.at([]float32{1, 2, 4, 8}, halvings), orientation, schema)
}

func (b *builder) sizeOf(pixels ir.Value) ir.Value {
	return b.at(b.apply("Shape", pixels), []int32{0, 1})
}

// decodePNG returns floats from 0 to white16.
func (b *builder) decodePNG(file ir.Value) (colour, alpha ir.Value) {
	rgba := b.apply("DecodePng", file, ir.Attrs{"channels": 4, "dtype": dtype.DType(pb.DataType_DT_UINT16)})
	channels := func(which ...int32) ir.Value { return b.cast(b.apply("GatherV2", rgba, which, 2), dtype.Float32) }
	colour, alpha = channels(0, 1, 2), channels(3)
	// TensorFlow gives an opaque image of fewer than 8 bits the alpha 2^bits - 1, out of 255.
	const depthAt = 24
	bits := b.cast(b.apply("DecodeRaw", b.apply("Substr", file, depthAt, 1), ir.Attrs{"out_type": dtype.Uint8}), dtype.Int32)
	filler := b.apply("Mul", b.apply("Sub", b.apply("LeftShift", 1, bits), 1), white16/white)
	opaque := b.apply("All", b.apply("Equal", alpha, b.cast(filler, dtype.Float32)), []int32{0, 1, 2})
	return colour, b.apply("SelectV2", opaque, float64(white16), alpha)
}

// decodeGIFOrBMP also applies a BMP's palette, where TensorFlow gives the indices as shades of grey.
func (b *builder) decodeGIFOrBMP(file ir.Value) ir.Value {
	const headerAt, depthAt, paletteEnd = 14, 28, 2048
	pixels := b.apply("DecodeImage", file, ir.Attrs{"channels": 3, "expand_animations": false})
	head := b.apply("DecodePaddedRaw", file, paletteEnd, ir.Attrs{"out_type": dtype.Uint8})
	number := func(at int) ir.Value { return b.cast(b.at(head, at), dtype.Int32) }
	indexed := b.apply("LogicalAnd", b.apply("Equal", number(0), int('B')), b.apply("Equal", number(depthAt), 8))
	first := b.apply("AddV2", number(headerAt), []int32{headerAt + 2, headerAt + 1, headerAt}) // an entry is blue, green, red, 0
	colours := b.at(head, b.apply("AddV2", b.apply("Mul", b.cast(pixels, dtype.Int32), 4), first))
	return b.apply("SelectV2", indexed, colours, pixels)
}

// keepsDepth is true of a run on 16-bit images, whose pixels are not rounded to bytes.
func keepsDepth(schema *tensor.Schema) bool { return schema.White == white16 }

// overWhite premultiplies in 16 bits and keeps the upper 8, as Go's image package does. The result runs from 0 to white.
func (b *builder) overWhite(colour, alpha ir.Value, schema *tensor.Schema) ir.Value {
	upper := func(x ir.Value) ir.Value {
		if keepsDepth(schema) {
			return b.apply("RealDiv", x, float64(white16/white))
		}
		return b.apply("Floor", b.apply("Mul", x, 1.0/256))
	}
	premultiplied := b.apply("Mul", colour, b.apply("RealDiv", alpha, float64(white16)))
	return b.apply("AddV2", upper(premultiplied), b.apply("Sub", float64(white), upper(alpha)))
}

// orientation reads the EXIF block that follows marker, a pattern. It returns three flags: whether
// to swap the axes, and then whether to mirror the first and the second.
func (b *builder) orientation(file ir.Value, marker string) ir.Value {
	const searched, blockSize, entrySize, orientationTag = 1 << 17, 1 << 16, 12, 0x112
	head := b.apply("Substr", file, 0, searched)
	block := b.apply("StaticRegexReplace", head, ir.Attrs{"pattern": `^\C*?` + marker, "rewrite": "", "replace_global": false})
	bytes := b.cast(b.apply("DecodePaddedRaw", block, blockSize, ir.Attrs{"out_type": dtype.Uint8}), dtype.Int32)
	order := b.apply("Substr", block, 0, 4)
	little, big := b.apply("Equal", order, "II*\x00"), b.apply("Equal", order, "MM\x00*")
	short := func(offset ir.Value) ir.Value {
		offset = b.apply("Minimum", offset, blockSize-2)
		first, second := b.at(bytes, offset), b.at(bytes, b.apply("AddV2", offset, 1))
		low, high := b.apply("SelectV2", little, first, second), b.apply("SelectV2", little, second, first)
		return b.apply("AddV2", low, b.apply("Mul", high, 256))
	}
	directory := short(b.apply("SelectV2", little, 4, 6))
	count := b.apply("SelectV2", b.apply("LogicalOr", little, big), short(directory), 0)
	entries := b.apply("AddV2", b.apply("Mul", b.apply("Range", 0, count, 1), entrySize), b.apply("AddV2", directory, 2))
	values := b.apply("SelectV2", b.apply("Equal", short(entries), orientationTag), short(b.apply("AddV2", entries, 8)), 0)
	flags := b.apply("Reshape", []int32{
		0, 0, 0, // none
		0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 1, 0, // 1 to 4
		1, 0, 0, 1, 0, 1, 1, 1, 1, 1, 1, 0, // 5 to 8
		0, 0, 0, // unknown
	}, []int32{-1, 3})
	return b.at(flags, b.apply("ClipByValue", b.apply("Max", values, 0), 0, 9))
}

func (b *builder) uprightAxes(orientation ir.Value) ir.Value {
	return b.apply("BitwiseXor", []int32{0, 1}, b.at(orientation, 0))
}

// resized returns the size that an upright image is given, before any crop.
func (b *builder) resized(size ir.Value, schema *tensor.Schema) ir.Value {
	field, _ := schema.Field(tensor.ImageField)
	switch p := schema.Preprocessing; {
	case p == nil:
		return b.apply("Identity", []int32{int32(field.Shape[0]), int32(field.Shape[1])})
	case p.Squash:
		return b.apply("Identity", []int32{int32(p.Resize), int32(p.Resize)})
	default:
		return b.apply("FloorDiv", b.apply("Mul", size, p.Resize), b.apply("Min", size, 0))
	}
}

// fit turns RGB pixels upright, resizes them, and cuts out the centre. The file had the given size, and was decoded at 1/ratio.
func (b *builder) fit(pixels, size, ratio, orientation ir.Value, schema *tensor.Schema) ir.Value {
	field, _ := schema.Field(tensor.ImageField)
	wanted := []int32{int32(field.Shape[0]), int32(field.Shape[1])}
	floats := func(x ir.Value) ir.Value { return b.cast(x, dtype.Float32) }
	if field.Shape[2] == 1 { // the luma of ITU-R BT.601
		luma := b.apply("Mul", floats(pixels), []float32{19595.0 / 65536, 38470.0 / 65536, 7471.0 / 65536})
		pixels = b.toBytes(b.apply("Sum", luma, 2, ir.Attrs{"keep_dims": true}), schema)
	}
	axes, mirrored := b.uprightAxes(orientation), b.at(orientation, []int32{1, 2})
	pixels = b.apply("Transpose", pixels, b.apply("ConcatV2", axes, []int32{2}, 0))
	pixels = b.apply("Reverse", pixels, b.cast(b.apply("ConcatV2", mirrored, []int32{0}, 0), dtype.Bool))
	size = b.at(size, axes)

	resized, extent := floats(b.resized(size, schema)), b.apply("RealDiv", floats(size), ratio)
	scale := b.apply("RealDiv", resized, extent)
	kernel, rounding := "triangle", "Floor"
	if p := schema.Preprocessing; p != nil && p.Filter == "bicubic" {
		kernel = "keyscubic"
	}
	if p := schema.Preprocessing; p != nil && p.RoundToEven {
		rounding = "Round"
	}
	margin := b.apply(rounding, b.apply("Mul", b.apply("Sub", resized, floats(b.apply("Identity", wanted))), 0.5))
	// The last row and column of a shrunken JPEG lie partly outside the picture. Mirrored, they come first.
	spare := b.apply("Mul", b.apply("Sub", floats(b.sizeOf(pixels)), extent), floats(mirrored))
	shift := b.apply("Neg", b.apply("AddV2", margin, b.apply("Mul", spare, scale)))

	// One axis at a time, with bytes in between: Pillow begins with the width, and a plain stretch with the height.
	passes := []int32{0, 1}
	if schema.Preprocessing != nil {
		passes = []int32{1, 0}
	}
	for _, axis := range passes {
		along := b.apply("Equal", []int32{0, 1}, int(axis))
		pixels = b.apply("ScaleAndTranslate", b.apply("ExpandDims", pixels, 0), b.apply("SelectV2", along, wanted, b.sizeOf(pixels)),
			b.apply("SelectV2", along, scale, 1.0), b.apply("SelectV2", along, shift, 0.0), ir.Attrs{"kernel_type": kernel})
		pixels = b.toBytes(b.apply("Squeeze", pixels, ir.Attrs{"squeeze_dims": []int{0}}), schema)
	}
	return pixels
}

// toBytes rounds to the values that a byte can hold, with halves going up.
func (b *builder) toBytes(x ir.Value, schema *tensor.Schema) ir.Value {
	if keepsDepth(schema) {
		return x
	}
	return b.apply("ClipByValue", b.apply("Floor", b.apply("AddV2", x, 0.5)), 0.0, float64(white))
}
