package libtf

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
)

// stripSymbols cuts off an ELF library's table of local symbols, which only a debugger reads: a fifth of TensorFlow's size.
// No byte that the loader maps moves or changes, but for the header's pointer to the list of sections.
// Any other file is left as it is, and so is a library whose table is not at its end.
func stripSymbols(path string) (err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	library, notELF := elf.NewFile(file)
	var header elf.Header64
	if notELF != nil || library.Class != elf.ELFCLASS64 || library.Type != elf.ET_DYN {
		return nil //nolint:nilerr // a Mac's library is signed, so it must stay whole
	}
	sections := make([]elf.Section64, len(library.Sections))
	read := func(offset uint64, into any) error {
		return binary.Read(io.NewSectionReader(file, int64(offset), 1<<30), library.ByteOrder, into)
	}
	if err := read(0, &header); err != nil {
		return err
	}
	if err := read(header.Shoff, sections); err != nil {
		return err
	}
	symbols := slices.IndexFunc(library.Sections, func(s *elf.Section) bool { return s.Type == elf.SHT_SYMTAB })
	names := int(header.Shstrndx)
	if symbols < 0 || names >= len(sections) || int(sections[symbols].Link) >= len(sections) || int(sections[symbols].Link) == names {
		return nil
	}
	end := sections[symbols].Off
	sections[sections[symbols].Link], sections[symbols] = elf.Section64{}, elf.Section64{}
	for i, s := range sections {
		if i != names && s.Type != uint32(elf.SHT_NOBITS) && s.Off+s.Size > end {
			return nil
		}
	}
	if slices.ContainsFunc(library.Progs, func(p *elf.Prog) bool { return p.Off+p.Filesz > end }) {
		return nil
	}
	tail, err := library.Sections[names].Data()
	if err != nil {
		return err
	}
	tail = append(tail, make([]byte, -(end+uint64(len(tail)))%8)...)
	sections[names].Off, header.Shoff = end, end+uint64(len(tail))
	tail, _ = binary.Append(tail, library.ByteOrder, sections) // these have fixed sizes
	start, _ := binary.Append(nil, library.ByteOrder, header)
	_, tailErr := file.WriteAt(tail, int64(end))
	_, startErr := file.WriteAt(start, 0)
	return errors.Join(tailErr, startErr, file.Truncate(int64(end)+int64(len(tail))))
}
