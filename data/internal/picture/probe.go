// Package picture decodes image files to pixels of a given size.
package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/png"
	"io"
	"regexp"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

const (
	// MaxPixels is the most pixels that an image may have.
	MaxPixels = 1 << 28
	// MaxFileSize is the most bytes that an image file may have.
	MaxFileSize = 1 << 30
)

// format is one kind of image file.
type format struct {
	name string
	// magic has ? for any byte.
	magic  []string
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
	// ratio is the most that the format can compress; exempt pixels are allowed whatever the file's size.
	ratio, exempt int64
}

var (
	jpegFormat = &format{name: "JPEG", magic: []string{"\xff\xd8\xff"}, ratio: 512}
	pngFormat  = &format{"PNG", []string{"\x89PNG\r\n\x1a\n"}, png.DecodeConfig, png.Decode, 1032, 0}
	gifFormat  = &format{"GIF", []string{"GIF87a", "GIF89a"}, gif.DecodeConfig, gif.Decode, 4096, 1 << 20}
	bmpFormat  = &format{"BMP", []string{"BM????\x00\x00\x00\x00"}, bmp.DecodeConfig, bmp.Decode, 1, 0}
	webpFormat = &format{"WebP", []string{"RIFF????WEBP"}, webp.DecodeConfig, webp.Decode, 4096, 1 << 24}
	tiffFormat = &format{"TIFF", []string{"II*\x00", "MM\x00*", "II+\x00", "MM\x00+"}, tiff.DecodeConfig, tiff.Decode, 4096, 1 << 24}

	formats = []*format{jpegFormat, pngFormat, gifFormat, bmpFormat, webpFormat, tiffFormat}

	// Extension matches the names that image files usually have, whether or not they can be read.
	Extension = regexp.MustCompile(`(?i)\.(jpe?g|jpe|jfif|png|gif|bmp|webp|tiff?|heic|heif|avif|jxl|jp2|p[bgpn]m|dcm)$`)

	// ErrNotImage reports a file in none of the formats.
	ErrNotImage = errors.New("not a JPEG, PNG, GIF, BMP, WebP or TIFF image")
)

func formatOf(head []byte) *format {
	matches := func(magic string) bool {
		for i := range len(magic) {
			if i >= len(head) || magic[i] != '?' && magic[i] != head[i] {
				return false
			}
		}
		return true
	}
	for _, f := range formats {
		if slices.ContainsFunc(f.magic, matches) {
			return f
		}
	}
	return nil
}

// Is reports whether a file starts as an image does.
func Is(head []byte) bool { return formatOf(head) != nil }

// Info is what a header says.
type Info struct {
	// Height and Width are those of the image when upright.
	Height, Width int
	// Colour is set if the file is stored in colour, whatever its pixels look like.
	Colour bool
	// Deep is set if it is stored with 16 bits for each channel.
	Deep bool

	format      *format
	orientation int // as in EXIF
	bits        int // the fewest that a pixel takes before compression
	scan        int // where a JPEG's frame header is
	cmyk        bool
	invertedFax bool
}

// CheckSize refuses a file that is too large to be read as an image.
func CheckSize(size int64) error {
	if size > MaxFileSize {
		return fmt.Errorf("the file has %d bytes; the limit for an image is 1 GiB", size)
	}
	return nil
}

// Probe reads the header of a file of the given size. It can fail because head is too little of the file.
func Probe(head []byte, size int64) (info Info, err error) {
	if err := CheckSize(size); err != nil {
		return Info{}, err
	}
	f := formatOf(head)
	if f == nil {
		return Info{}, ErrNotImage
	}
	defer recoverDecoder(&err)
	if f == jpegFormat {
		info, err = probeJPEG(head)
	} else {
		info, err = probeOther(f, head)
	}
	info.format = f
	pixels := int64(info.Height) * int64(info.Width)
	switch {
	case err != nil:
		return Info{}, unreadable(f, err)
	case info.Height <= 0 || info.Width <= 0:
		return Info{}, fmt.Errorf("the %s header gives a size of %d×%d", f.name, info.Height, info.Width)
	case pixels > MaxPixels || max(info.Height, info.Width) > MaxPixels:
		return Info{}, fmt.Errorf("the image is %d×%d; the limit is %d pixels", info.Height, info.Width, MaxPixels)
	case (pixels-f.exempt)*int64(info.bits)/8/f.ratio > size:
		return Info{}, fmt.Errorf("the %s header claims %d×%d pixels, more than %d bytes can hold: "+
			"the file is cut short or damaged",
			f.name, info.Height, info.Width, size)
	}
	if info.orientation < 1 || info.orientation > 8 {
		info.orientation = 1
	}
	if info.turned() {
		info.Height, info.Width = info.Width, info.Height
	}
	return info, nil
}

// turned reports whether the stored rows are the upright image's columns.
func (i Info) turned() bool { return i.orientation >= 5 }

func unreadable(f *format, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the %s image is cut short", f.name)
	}
	return fmt.Errorf("the %s image is damaged, or of a kind that cannot be read: %w", f.name, err)
}

// recoverDecoder turns a decoder's panic on a damaged file into an error.
func recoverDecoder(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the image is damaged: %v", cause)
	}
}

func probeOther(f *format, head []byte) (Info, error) {
	info := Info{bits: 8}
	if f == tiffFormat {
		var err error
		if head, err = classicTIFF(head); err != nil {
			return info, err
		}
		info.invertedFax = isInvertedFax(head)
		info.orientation = tiffValue(head, tagOrientation)
		info.bits = min(max(tiffValue(head, tagBitsPerSample), 1), 8)
		if info.cmyk = tiffValue(head, tagPhotometric) == photometricCMYK; info.cmyk {
			head = cmykAsRGBA(head)
		}
	}
	if f == webpFormat {
		info.orientation = exifOrientation(findChunk(head, riffHeaderSize, "EXIF", false))
		head = firstWebPFrame(head)
	}
	config, err := f.config(bytes.NewReader(head))
	if err != nil {
		return info, err
	}
	info.Height, info.Width, info.Colour = config.Height, config.Width, isColour(config.ColorModel)
	info.Deep = !info.cmyk && isDeep(config.ColorModel)
	switch f {
	case pngFormat:
		const depthAt, typeAt, greyAlpha = 24, 25, 4
		info.Colour = info.Colour && head[typeAt] != greyAlpha
		info.bits = int(head[depthAt]) * []int{1, 1, 3, 1, 2, 1, 4}[head[typeAt]]
		info.orientation = exifOrientation(findChunk(head, 8, "eXIf", true))
	case bmpFormat:
		const depthAt = 28
		info.bits = int(binary.LittleEndian.Uint16(head[depthAt:]))
	}
	return info, nil
}

func isDeep(model color.Model) bool {
	return model == color.Gray16Model || model == color.RGBA64Model || model == color.NRGBA64Model
}

func isColour(model color.Model) bool {
	if palette, ok := model.(color.Palette); ok {
		return len(palette) == 0 || slices.ContainsFunc(palette, func(c color.Color) bool {
			r, g, b, _ := c.RGBA()
			return r != g || g != b
		})
	}
	return model != color.GrayModel && model != color.Gray16Model
}

// findChunk returns the contents of a chunk of a PNG or RIFF file, or nil.
func findChunk(file []byte, at int, name string, isPNG bool) []byte {
	for at+8 <= len(file) {
		kind, size := file[at:at+4], int(binary.LittleEndian.Uint32(file[at+4:]))
		trailer := size % 2
		if isPNG {
			kind, size, trailer = file[at+4:at+8], int(binary.BigEndian.Uint32(file[at:])), 4
		}
		if string(kind) == name {
			return file[at+8 : min(at+8+size, len(file))]
		}
		at += 8 + size + trailer
	}
	return nil
}

// NeedsWholeFile reports whether the format keeps its orientation at the end, where a probe of the start misses it.
func (i Info) NeedsWholeFile() bool { return i.format == webpFormat }
