package record

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readAll(r *Reader) (payloads [][]byte, err error) {
	for {
		payload, err := r.Next()
		if err != nil {
			return payloads, err
		}
		payloads = append(payloads, bytes.Clone(payload))
	}
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func TestFramingIsTensorFlows(t *testing.T) {
	theirs, err := os.ReadFile("../../testdata/events/tf1/events.out.tfevents.0")
	require.NoError(t, err)
	payloads, err := readAll(NewReader(iotest.OneByteReader(bytes.NewReader(theirs)), 1<<20))
	require.ErrorIs(t, err, io.EOF)
	var ours []byte
	for _, payload := range payloads {
		ours = Append(ours, payload)
	}
	assert.Equal(t, theirs, ours)
}

func TestEveryCutIsTornAndResumes(t *testing.T) {
	first := Append(nil, []byte("first"))
	second := Append(nil, []byte("second"))
	for cut := 1; cut < len(second); cut++ {
		in := bytes.NewBuffer(append(bytes.Clone(first), second[:cut]...))
		r := NewReader(in, 100)
		payloads, err := readAll(r)
		assert.Len(t, payloads, 1)
		assert.Equal(t, &Error{int64(len(first)), ErrTorn}, err)
		_, err = Payload(second[:cut], 0)
		assert.ErrorIs(t, err, ErrTorn)
		_, err = Verify(section(second[:cut]), 0)
		assert.ErrorIs(t, err, ErrTorn)

		in.Write(second[cut:])
		payloads, err = readAll(r)
		assert.Equal(t, [][]byte{[]byte("second")}, payloads)
		assert.ErrorIs(t, err, io.EOF)
	}
}

func TestEveryFlippedBitIsCorruption(t *testing.T) {
	for bit := range 8 * (Overhead + 3) {
		frame := Append(nil, []byte("abc"))
		frame[bit/8] ^= 1 << (bit % 8)
		_, err := NewReader(bytes.NewReader(frame), 100).Next()
		assert.ErrorIs(t, err, ErrCorrupt)
		_, err = Payload(frame, 0)
		assert.ErrorIs(t, err, ErrCorrupt)
		_, err = Verify(section(frame), 0)
		assert.ErrorIs(t, err, ErrCorrupt)
	}
}

func TestLengths(t *testing.T) {
	large := bytes.Repeat([]byte("xyz"), 1<<18)
	payloads, _ := readAll(NewReader(bytes.NewReader(Append(Append(nil, nil), large)), len(large)))
	assert.Equal(t, [][]byte{{}, large}, payloads)
	_, err := NewReader(bytes.NewReader(Append(nil, large)), len(large)-1).Next()
	assert.ErrorIs(t, err, ErrTooLarge)

	promise := binary.LittleEndian.AppendUint64(nil, 1<<30)
	r := NewReader(bytes.NewReader(binary.LittleEndian.AppendUint32(promise, Checksum(promise))), 1<<30)
	_, err = r.Next()
	assert.ErrorIs(t, err, ErrTorn)
	assert.Len(t, r.buffer, firstBufferSize, "no room is made for bytes that never come")
}

func FuzzReader(f *testing.F) {
	f.Add(Append(Append(nil, []byte("one")), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := NewReader(bytes.NewReader(data), 1<<20)
		payloads, _ := readAll(r)
		var again []byte
		for _, payload := range payloads {
			again = Append(again, payload)
		}
		require.Equal(t, string(data[:r.Offset()]), string(again))
	})
}
