package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"slices"
)

const riffHeaderSize = 12

// firstWebPFrame makes a still image of an animation's first frame, as the decoder knows no animations.
func firstWebPFrame(file []byte) []byte {
	const sizeFrom, sizeTo, frameHeaderSize, hasAlpha = 6, 12, 16, 0x10
	frame := findChunk(file, riffHeaderSize, "ANMF", false)
	if len(frame) < frameHeaderSize {
		return file
	}
	chunks := frame[frameHeaderSize:]
	if bytes.HasPrefix(chunks, []byte("ALPH")) {
		chunks = slices.Concat([]byte("VP8X\x0a\x00\x00\x00"), []byte{hasAlpha, 0, 0, 0}, frame[sizeFrom:sizeTo], chunks)
	}
	return slices.Concat(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(4+len(chunks))), []byte("WEBP"), chunks)
}

// webpRow converts a row of a lossy WebP to premultiplied RGBA. Its luma runs from 16 to 235, as in
// video (ITU-R BT.601); Go's own conversion assumes JPEG's full range, and would wash the image out.
func webpRow(dst []byte, img *image.YCbCr, alpha []byte, y int) {
	// Chroma has half the resolution, so a pixel lies between its own sample and the next nearest.
	neighbour := func(at, size int) int { return min(max(at/2-1+2*(at%2), 0), (size-1)/2) }
	near, far := y/2*img.CStride, neighbour(y, img.Rect.Dy())*img.CStride
	for x := range img.Rect.Dx() {
		other := neighbour(x, img.Rect.Dx())
		chroma := func(plane []byte) int {
			return (9*int(plane[near+x/2])+3*int(plane[near+other])+3*int(plane[far+x/2])+int(plane[far+other])+8)/16 - 128
		}
		luma, blue, red := 76309*(int(img.Y[y*img.YStride+x])-16)+1<<15, chroma(img.Cb), chroma(img.Cr)
		opacity := 255
		if alpha != nil {
			opacity = int(alpha[x])
		}
		for c, value := range [3]int{luma + 104597*red, luma - 25675*blue - 53279*red, luma + 132201*blue} {
			dst[4*x+c] = byte((min(max(value>>16, 0), 255)*opacity + 127) / 255)
		}
		dst[4*x+3] = byte(opacity)
	}
}
