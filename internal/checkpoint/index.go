package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/record"
)

// An index file is a LevelDB table without compression: blocks of sorted keys and their values, a block that lists
// those blocks, and a footer.
const (
	// footerSize covers two pairs of varints, an offset and a size, then padding and a magic number.
	footerSize = 48
	// trailerSize covers the kind of compression and the checksum, which follow each block.
	trailerSize = 5
)

var errDamagedIndex = errors.New("its index is damaged")

// CheckIndex refuses an index file whose footer points outside it. Checksums cover the rest of the file,
// but TensorFlow allocates whatever the footer claims, and aborts the process if that is too much.
func CheckIndex(path string) error {
	_, _, err := readIndex(path)
	return err
}

// readIndex also returns the encoded place of the list of blocks.
func readIndex(path string) (index, listPlace []byte, err error) {
	if index, err = os.ReadFile(path); err != nil {
		return nil, nil, err
	}
	if len(index) < footerSize {
		return nil, nil, fmt.Errorf("%s is cut short", path)
	}
	footer := index[len(index)-footerSize:]
	for i := range 4 {
		value, n := binary.Uvarint(footer)
		if n <= 0 || value > uint64(len(index)) {
			return nil, nil, fmt.Errorf("%s is cut short, or its last bytes are damaged", path)
		}
		if i == 2 {
			listPlace = footer
		}
		footer = footer[n:]
	}
	return index, listPlace, nil
}

// ReadText returns a string scalar of a checkpoint. Unlike [Read], it needs no libtensorflow,
// which a machine that only compares runs may lack, and which takes 200 ms to load.
func ReadText(prefix, key string) ([]byte, error) {
	index, entry, err := readIndex(prefix + ".index")
	for level := 0; level < 2 && err == nil; level++ { // first the key's block, then its entry
		var found string
		if found, entry, err = seek(index, entry, key); err == nil && (found < key || level == 1 && found != key) {
			err = fmt.Errorf("it has no %s", key)
		}
	}
	if err != nil {
		return nil, err
	}
	var place pb.BundleEntryProto
	if proto.Unmarshal(entry, &place) != nil {
		return nil, errDamagedIndex
	}
	offset, size := uint64(place.GetOffset()), uint64(place.GetSize())
	file, err := os.Open(Files(prefix)[0])
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || size > uint64(info.Size()) || offset > uint64(info.Size())-size {
		return nil, errors.Join(err, fmt.Errorf("%s is cut short", file.Name()))
	}
	stored := make([]byte, size)
	if _, err := file.ReadAt(stored, int64(offset)); err != nil {
		return nil, err
	}
	// The text follows its length and that length's checksum. The entry's checksum takes the length as 32 bits.
	length, n := binary.Uvarint(stored)
	if n <= 0 || n+4 > len(stored) ||
		record.Checksum(append(binary.LittleEndian.AppendUint32(nil, uint32(length)), stored[n:]...)) != place.GetCrc32C() {
		return nil, fmt.Errorf("the checksum of %s is wrong", key)
	}
	return stored[n+4:], nil
}

// seek returns the first entry at or after key in the block at place, or an empty key if there is none.
func seek(index, place []byte, key string) (found string, value []byte, err error) {
	var offset, size uint64
	if uvarints(place, uint64(len(index)), &offset, &size) == nil || size < 4 || offset+size+trailerSize > uint64(len(index)) {
		return "", nil, errDamagedIndex
	}
	block := index[offset : offset+size+trailerSize]
	restarts := uint64(binary.LittleEndian.Uint32(block[size-4:])) // they allow a binary search, and end the block
	if record.Checksum(block[:size+1]) != binary.LittleEndian.Uint32(block[size+1:]) || 4*restarts+4 > size {
		return "", nil, errDamagedIndex
	}
	for block = block[:size-4*restarts-4]; len(block) > 0; {
		var shared, added, valueSize uint64 // a key starts with part of the one before
		block = uvarints(block, size, &shared, &added, &valueSize)
		if block == nil || shared > uint64(len(found)) || added+valueSize > uint64(len(block)) {
			return "", nil, errDamagedIndex
		}
		if found = found[:shared] + string(block[:added]); found >= key {
			return found, block[added : added+valueSize], nil
		}
		block = block[added+valueSize:]
	}
	return "", nil, nil
}

// uvarints reads numbers of at most limit, and returns what follows them, or nil.
func uvarints(encoded []byte, limit uint64, numbers ...*uint64) []byte {
	for _, number := range numbers {
		var n int
		if *number, n = binary.Uvarint(encoded); n <= 0 || *number > limit {
			return nil
		}
		encoded = encoded[n:]
	}
	return encoded
}
