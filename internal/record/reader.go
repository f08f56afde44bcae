package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// The kinds of Error, for errors.Is.
var (
	// ErrTorn means that the input ends inside a record, as a file that is being written may.
	ErrTorn = errors.New("the file ends inside a record")
	// ErrCorrupt means that a checksum does not match.
	ErrCorrupt = errors.New("corrupt record")
	// ErrTooLarge means that a record is longer than the reader's limit.
	ErrTooLarge = errors.New("record too large")
)

var errBadPayload = fmt.Errorf("%w: the contents do not match their checksum", ErrCorrupt)

// Error is a fault in the framing. It wraps ErrTorn, ErrCorrupt or ErrTooLarge.
type Error struct {
	Offset int64 // where the record starts
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("offset %d: %v", e.Offset, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

const firstBufferSize = 64 << 10

// shortLengthChecksums halves the checksum calls for a file of tiny records.
var shortLengthChecksums = func() (sums [256]uint32) {
	for length := range sums {
		sums[length] = Checksum(binary.LittleEndian.AppendUint64(nil, uint64(length)))
	}
	return sums
}()

// Reader streams records. Its buffer grows only as bytes arrive, so a length field that promises more than the
// input holds costs no memory.
type Reader struct {
	in     io.Reader
	limit  int
	buffer []byte
	unread []byte // the part of buffer that has not been returned yet
	offset int64
}

// NewReader returns a Reader that refuses payloads of more than limit bytes. It does its own buffering.
func NewReader(in io.Reader, limit int) *Reader { return &Reader{in: in, limit: limit} }

// Reset switches to an input that is positioned at offset, and keeps the buffer.
func (r *Reader) Reset(in io.Reader, offset int64) { r.in, r.unread, r.offset = in, nil, offset }

// Offset returns where the next record starts.
func (r *Reader) Offset() int64 { return r.offset }

// Next returns the next payload, which is valid until the next call. It returns io.EOF after the last whole
// record, and an *Error for bad framing. An error consumes nothing, so after io.EOF or ErrTorn a later call
// picks up whatever has been appended since.
func (r *Reader) Next() ([]byte, error) {
	if len(r.unread) < HeaderSize {
		if err := r.fill(HeaderSize); err != nil {
			return nil, err
		}
	}
	length := binary.LittleEndian.Uint64(r.unread)
	if length >= uint64(len(shortLengthChecksums)) || shortLengthChecksums[length] != binary.LittleEndian.Uint32(r.unread[8:]) {
		if _, err := Length(r.unread, r.offset); err != nil {
			return nil, err
		}
	}
	if length > uint64(r.limit) {
		return nil, &Error{r.offset, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, length, r.limit)}
	}
	size := int(length) + Overhead
	if len(r.unread) < size {
		if err := r.fill(size); err != nil {
			return nil, err
		}
	}
	payload, err := checkedPayload(r.unread[HeaderSize:size], r.offset)
	if err != nil {
		return nil, err
	}
	r.unread = r.unread[size:]
	r.offset += int64(size)
	return payload, nil
}

// fill reads until need bytes are unread.
func (r *Reader) fill(need int) error {
	held := copy(r.buffer, r.unread)
	var err error
	for held < need && err == nil {
		if held == len(r.buffer) {
			grown := make([]byte, max(firstBufferSize, min(4*held, need+need/8)))
			copy(grown, r.buffer)
			r.buffer = grown
		}
		var n int
		n, err = r.in.Read(r.buffer[held:])
		held += n
	}
	r.unread = r.buffer[:held]
	switch {
	case held >= need:
		return nil
	case errors.Is(err, io.EOF) && held == 0:
		return io.EOF
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return &Error{r.offset, ErrTorn}
	}
	return err
}

// Payload checks frame, one whole record that was read from offset, and returns the payload inside it. It serves
// random access by the offsets that a Reader reported.
func Payload(frame []byte, offset int64) ([]byte, error) {
	if len(frame) < Overhead {
		return nil, &Error{offset, ErrTorn}
	}
	length, err := Length(frame, offset)
	if err != nil {
		return nil, err
	}
	if length > uint64(len(frame)-Overhead) {
		return nil, &Error{offset, ErrTorn}
	}
	return checkedPayload(frame[HeaderSize:length+Overhead], offset)
}

// Verify checks the record at offset without holding it in memory, and returns its payload's length.
func Verify(file *io.SectionReader, offset int64) (int64, error) {
	room := file.Size() - offset - Overhead
	if room < 0 {
		return 0, &Error{offset, ErrTorn}
	}
	var header [HeaderSize]byte
	if _, err := file.ReadAt(header[:], offset); err != nil {
		return 0, err
	}
	length, err := Length(header[:], offset)
	if err != nil {
		return 0, err
	}
	if length > uint64(room) {
		return 0, &Error{offset, ErrTorn}
	}
	rest := io.NewSectionReader(file, offset+HeaderSize, int64(length)+4)
	crc := crc32.New(castagnoli)
	if _, err := io.CopyN(crc, rest, int64(length)); err != nil {
		return 0, err
	}
	var checksum uint32
	if err := binary.Read(rest, binary.LittleEndian, &checksum); err != nil {
		return 0, err
	}
	if checksum != mask(crc.Sum32()) {
		return 0, &Error{offset, errBadPayload}
	}
	return int64(length), nil
}

// Length checks the HeaderSize bytes that start a record at offset, and returns the length that they announce.
func Length(header []byte, offset int64) (uint64, error) {
	if binary.LittleEndian.Uint32(header[8:]) != Checksum(header[:8]) {
		return 0, &Error{offset, fmt.Errorf("%w: the length does not match its checksum", ErrCorrupt)}
	}
	return binary.LittleEndian.Uint64(header), nil
}

func checkedPayload(withChecksum []byte, offset int64) ([]byte, error) {
	n := len(withChecksum) - 4
	if binary.LittleEndian.Uint32(withChecksum[n:]) != Checksum(withChecksum[:n]) {
		return nil, &Error{offset, errBadPayload}
	}
	return withChecksum[:n:n], nil
}
