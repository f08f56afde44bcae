package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// ErrDecoder marks a failure that is not the file's fault.
var ErrDecoder = errors.New("JPEG images are decoded by libtensorflow")

// startsSegment is false for the stray bytes and the padding that decoders pass over between segments.
func startsSegment(rest []byte) bool {
	marker := rest[1]
	return rest[0] == 0xff && marker != 0xff && marker > 1 && (marker < 0xd0 || marker > 0xd8)
}

func probeJPEG(head []byte) (Info, error) {
	info := Info{bits: 8}
	for at := 2; at+4 <= len(head); {
		marker := head[at+1]
		if !startsSegment(head[at:]) {
			at++
			continue
		}
		end := at + 2 + max(int(binary.BigEndian.Uint16(head[at+2:])), 2)
		if end > len(head) {
			break
		}
		segment := head[at+4 : end]
		switch {
		case marker == 0xe1 && bytes.HasPrefix(segment, []byte(exifPrefix)) && info.orientation == 0:
			info.orientation = exifOrientation(segment)
		case marker == 0xda || marker == 0xd9:
			return info, errors.New("it has no frame header")
		case marker&0xf0 == 0xc0 && marker != 0xc4 && marker != 0xc8 && marker != 0xcc:
			if len(segment) < 6 || segment[0] != 8 {
				return info, errors.New("it does not have 8 bits per sample")
			}
			info.Height, info.Width = int(binary.BigEndian.Uint16(segment[1:])), int(binary.BigEndian.Uint16(segment[3:]))
			info.Colour, info.scan = segment[5] > 1, at
			return info, nil
		}
		at = end
	}
	return info, io.ErrUnexpectedEOF
}

// jpegDecoder is a graph with a DecodeJpeg for each way of calling it. That op is libjpeg-turbo, which is
// several times faster than Go's decoder and can scale down as it decodes. It is the only JPEG decoder
// used, so the pixels never depend on what is installed.
type jpegDecoder struct {
	session *tf.Session
	file    tf.Output
	pixels  map[jpegMode]tf.Output
}

type jpegMode struct{ channels, ratio int }

var sharedJPEGDecoder = sync.OnceValues(func() (*jpegDecoder, error) {
	if err := tf.Load(); err != nil {
		return nil, err
	}
	g := tf.NewGraph()
	defer g.Close()
	add := func(op, name string, inputs []tf.Input, attrs map[string]*pb.AttrValue) (tf.Output, error) {
		spec := tf.OpSpec{Type: op, Name: name, Inputs: inputs, Attrs: map[string][]byte{}}
		for key, value := range attrs {
			var err error
			if spec.Attrs[key], err = proto.Marshal(value); err != nil {
				return tf.Output{}, err
			}
		}
		node, err := g.Add(spec)
		return node.Output(0), err
	}
	d := &jpegDecoder{pixels: map[jpegMode]tf.Output{}}
	var err error
	d.file, err = add("Placeholder", "file", nil, map[string]*pb.AttrValue{
		"dtype": {Value: &pb.AttrValue_Type{Type: pb.DataType_DT_STRING}},
	})
	if err != nil {
		return nil, err
	}
	for _, channels := range []int{1, 3} {
		for ratio := 1; ratio <= 8; ratio *= 2 {
			inputs := []tf.Input{{Outputs: []tf.Output{d.file}}}
			name := fmt.Sprintf("decode_%d_%d", channels, ratio)
			d.pixels[jpegMode{channels, ratio}], err = add("DecodeJpeg", name, inputs, map[string]*pb.AttrValue{
				"channels":   {Value: &pb.AttrValue_I{I: int64(channels)}},
				"ratio":      {Value: &pb.AttrValue_I{I: int64(ratio)}},
				"dct_method": {Value: &pb.AttrValue_S{S: []byte("INTEGER_ACCURATE")}},
			})
			if err != nil {
				return nil, err
			}
		}
	}
	// A negative thread count runs the op on the caller's thread, so decoding never queues behind a training step.
	config, err := proto.Marshal(&pb.ConfigProto{DeviceCount: map[string]int32{"GPU": 0}, InterOpParallelismThreads: -1})
	if err != nil {
		return nil, err
	}
	d.session, err = tf.NewSession(g, config)
	return d, err
})

// jpegRatio is the most that the decoder can scale a size down by and leave it at least as large as another.
func jpegRatio(height, width, leastHeight, leastWidth int) int {
	ratio := 1
	for ratio < 8 && height >= 2*ratio*leastHeight && width >= 2*ratio*leastWidth {
		ratio *= 2
	}
	return ratio
}

// decodeJPEG passes the image, ratio times smaller, to use. Its pixels last until use returns.
func decodeJPEG(file []byte, info Info, ratio int, use func(Raster)) error {
	if bytes.LastIndex(file[info.scan:], []byte{0xff, 0xd9}) < 0 {
		return unreadable(jpegFormat, io.ErrUnexpectedEOF)
	}
	d, err := sharedJPEGDecoder()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDecoder, err)
	}
	mode := jpegMode{channels: 1, ratio: ratio}
	if info.Colour {
		mode.channels = 3
	}
	in, err := tf.StringTensor([]string{string(file)})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDecoder, err)
	}
	defer in.Close()
	out, err := d.session.Run(tf.Call{Feeds: []tf.Output{d.file}, Values: []*tf.Tensor{in}, Fetches: []tf.Output{d.pixels[mode]}})
	if failure, ok := errors.AsType[*tf.Error](err); ok && failure.Code == tf.InvalidArgument {
		return errors.New("the JPEG image is damaged, or of a kind that cannot be read")
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrDecoder, err)
	}
	defer tf.CloseAll(out)
	shape := out[0].Shape()
	r := Raster{Pixels: out[0].Bytes(), Height: shape[0], Width: shape[1], Channels: shape[2]}
	storedHeight, storedWidth := info.Height, info.Width
	if info.turned() {
		storedHeight, storedWidth = storedWidth, storedHeight
	}
	r.spareHeight = float64(r.Height) - float64(storedHeight)/float64(mode.ratio)
	r.spareWidth = float64(r.Width) - float64(storedWidth)/float64(mode.ratio)
	use(r)
	return nil
}
