package table

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// checkLZ4 unpacks such pages first. Given a damaged one, the library doubles its buffer until the memory runs out.
func checkLZ4(in io.ReaderAt, file *parquet.File, limit int64) error {
	for _, group := range file.Metadata().RowGroups {
		for i := range group.Columns {
			chunk := &group.Columns[i].MetaData
			if chunk.Codec != format.Lz4Raw || chunk.NumValues == 0 {
				continue
			}
			start := chunk.DataPageOffset
			if chunk.DictionaryPageOffset > 0 {
				start = chunk.DictionaryPageOffset
			}
			if err := checkLZ4Pages(bufio.NewReader(io.NewSectionReader(in, start, chunk.TotalCompressedSize)), limit); err != nil {
				return damaged(err)
			}
		}
	}
	return nil
}

func checkLZ4Pages(pages *bufio.Reader, limit int64) error {
	var packed, unpacked []byte
	for decoder := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(pages)); ; {
		var header format.PageHeader
		if _, err := pages.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err := decoder.Decode(&header); err != nil {
			return err
		}
		size, room := int(header.CompressedPageSize), int(header.UncompressedPageSize)
		if min(size, room) < 0 || int64(max(size, room)) > limit {
			return errors.New("a page has an impossible size")
		}
		packed, unpacked = slices.Grow(packed[:0], size)[:size], slices.Grow(unpacked[:0], room)[:room]
		if _, err := io.ReadFull(pages, packed); err != nil {
			return err
		}
		if v2 := header.DataPageHeaderV2; v2.Valid {
			if v2.V.IsCompressed.Valid && !v2.V.IsCompressed.V {
				continue
			}
			packed = packed[v2.V.RepetitionLevelsByteLength+v2.V.DefinitionLevelsByteLength:]
		}
		if _, err := lz4.UncompressBlock(packed, unpacked); err != nil {
			return err
		}
	}
}
