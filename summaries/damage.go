package summaries

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/graphtrain/graphtrain/internal/record"
)

// diagnose says what it means that reading stopped at offset with err: nil if that is a normal end.
func diagnose(file *io.SectionReader, path string, offset int64, err error) error {
	var framing *record.Error
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, record.ErrTorn):
		return nil
	case errors.Is(err, errMalformed), errors.Is(err, errCrowded):
		return &CorruptError{path, offset, err.Error()}
	case !errors.As(err, &framing):
		return fmt.Errorf("read scalars: %w", err)
	}
	header := make([]byte, record.HeaderSize)
	if _, err := file.ReadAt(header, offset); err != nil {
		return fmt.Errorf("read scalars: %w", err)
	}
	length, headerErr := record.Length(header, offset)
	badChecksum := offset + 8
	if headerErr == nil {
		badChecksum = offset + record.HeaderSize + int64(length)
	}
	switch {
	case isZeroFrom(file, badChecksum):
		return nil // after a power cut, a file can be longer than what reached the disk
	case headerErr == nil || offset > 0:
		return &CorruptError{path, offset, framing.Err.Error() + "; the rest of this file was not read"}
	case isCompressed(header):
		return &CorruptError{path, offset, "this is a compressed file; unpack it, and move the archive out of the directory"}
	}
	return &CorruptError{path, offset, "not an event file, or corrupt from its first record"}
}

func isZeroFrom(file io.ReaderAt, offset int64) bool {
	buffer := make([]byte, 64<<10)
	for {
		n, err := file.ReadAt(buffer, offset)
		if bytes.Count(buffer[:n], []byte{0}) < n {
			return false
		}
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		offset += int64(n)
	}
}

// isCompressed knows gzip, zip, bzip2, xz and Zstandard.
func isCompressed(header []byte) bool {
	return slices.ContainsFunc([]string{"\x1f\x8b", "PK\x03\x04", "BZh", "\xfd7zXZ", "\x28\xb5\x2f\xfd"},
		func(magic string) bool { return bytes.HasPrefix(header, []byte(magic)) })
}
