package summaries

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/graphtrain/graphtrain/internal/record"
)

const (
	// largeRecord is the most that is held of one record. Graphs with constants, and videos, can be far larger.
	largeRecord = 4 << 20
	// largeField is more than any scalar needs, with its tag and description.
	largeField = 64 << 10
)

var errCrowded = errors.New("one record holds more than 4 MB of small values, which is past this reader's limit")

// shrinkRecord streams the large record at offset. It returns the event without its large fields, which cannot
// be scalars, and the offset of the next record.
func shrinkRecord(file *io.SectionReader, offset int64) (event []byte, next int64, err error) {
	length, err := record.Verify(file, offset)
	if err != nil {
		return nil, 0, err
	}
	event, err = shrinkMessage(io.NewSectionReader(file, offset+record.HeaderSize, length), eventSummary)
	return event, offset + length + record.Overhead, err
}

// shrinkMessage copies a message's small fields, and shrinks those with the key inner in turn.
func shrinkMessage(message *io.SectionReader, inner uint64) (kept []byte, err error) {
	in := bufio.NewReaderSize(message, largeField)
	for offset := int64(0); offset < message.Size(); {
		window, err := in.Peek(largeField)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if _, _, size := protowire.ConsumeField(window); size > 0 {
			kept = append(kept, window[:size]...)
			offset += int64(size)
			_, _ = in.Discard(size) // they are in the buffer
		} else {
			key, body := largeFieldAt(message, offset, window)
			if body == nil {
				return nil, errMalformed
			}
			if key == inner {
				shrunk, err := shrinkMessage(body, 0)
				if err != nil {
					return nil, err
				}
				kept = protowire.AppendBytes(protowire.AppendVarint(kept, key), shrunk)
			}
			_, start, size := body.Outer()
			offset = start + size
			in.Reset(io.NewSectionReader(message, offset, message.Size()-offset))
		}
		if len(kept) > largeRecord {
			return nil, errCrowded
		}
	}
	return kept, nil
}

// largeFieldAt locates the body of the length-delimited field that starts window, or returns nil.
func largeFieldAt(message *io.SectionReader, offset int64, window []byte) (key uint64, body *io.SectionReader) {
	key, keySize := binary.Uvarint(window)
	if keySize <= 0 || key>>3 == 0 || key&7 != wireBytes {
		return 0, nil
	}
	length, lengthSize := binary.Uvarint(window[keySize:])
	start := offset + int64(keySize+lengthSize)
	if lengthSize <= 0 || length > uint64(message.Size()-start) {
		return 0, nil
	}
	return key, io.NewSectionReader(message, start, int64(length))
}
