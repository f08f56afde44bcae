package table

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/graphtrain/graphtrain/internal/words"
)

// A workbook is unpacked into memory. Real ones shrink to between a fifth and a twentieth.
const freeWorkbookSize, workbookRatio = 64 << 20, 100

// workbook is an Excel file whose cells are spelt as a CSV file should hold them.
type workbook struct {
	*excelize.File
	// stale is set if a program wrote formulas without working them out. merges is set if any cells are merged.
	stale, merges bool
}

func openWorkbook(in *os.File, size int64) (*workbook, error) {
	archive, err := zip.NewReader(in, size)
	if err != nil {
		return nil, errors.New("the workbook is cut short or damaged, has a password, or is of the older .xls kind: save it as .xlsx")
	}
	limit, unpacked := max(freeWorkbookSize, workbookRatio*size), 0.0
	for _, part := range archive.File {
		unpacked += float64(part.UncompressedSize64) // the zip reader holds each to that
	}
	if unpacked > float64(limit) {
		return nil, fmt.Errorf("the workbook unpacks to %.0f MiB; the limit is %d MiB, or %d times its size if that is more: "+
			"save the sheet as CSV", unpacked/(1<<20), freeWorkbookSize>>20, workbookRatio)
	}
	file, err := excelize.OpenReader(io.NewSectionReader(in, 0, size), excelize.Options{UnzipSizeLimit: limit, UnzipXMLSizeLimit: limit})
	if err != nil {
		return nil, damagedWorkbook(err)
	}
	w := &workbook{File: file}
	// The library answers these questions only by loading a whole sheet, which takes many times the memory.
	calculation, _ := file.GetCalcProps()
	onLoad := calculation.FullCalcOnLoad != nil && *calculation.FullCalcOnLoad
	file.Pkg.Range(func(_, part any) bool {
		xml, _ := part.([]byte)
		w.stale = w.stale || onLoad && bytes.Contains(xml, []byte("</f>")) || bytes.Contains(xml, []byte("</f></c>"))
		w.merges = w.merges || bytes.Contains(xml, []byte("mergeCell "))
		return true
	})
	return w, w.plainFormats()
}

func damagedWorkbook(cause any) error {
	return fmt.Errorf("it is damaged, or is no Excel workbook (%.200v): save it as .xlsx or CSV", cause)
}

var (
	formatLiterals = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]hms][^\]]*\]|\[[a-z]{3,}\]|general`)
	dateFormat     = regexp.MustCompile(`[dy]|mmm`)
	clockFormat    = regexp.MustCompile(`^[^\[]*[hs]`) // [h]:mm is a length of time, and stays a number
	codeFormat     = regexp.MustCompile(`^00+$`)
)

// plainFormat is the number format that loses nothing of what a cell of this style means, or "" for the bare number.
func plainFormat(style *excelize.Style) string {
	const date, clock = "yyyy-mm-dd hh:mm:ss", "hh:mm:ss"
	id, code := style.NumFmt, ""
	if style.CustomNumFmt != nil {
		id, code = 0, formatLiterals.ReplaceAllString(strings.ToLower(*style.CustomNumFmt), "")
	}
	switch { // the numbers are those of ECMA-376's built-in formats
	case id >= 18 && id <= 21, id == 32, id == 33, id == 45, id == 47:
		return clock
	case id >= 14 && id <= 22, id >= 27 && id <= 36, id >= 50 && id <= 58, dateFormat.MatchString(code):
		return date
	case clockFormat.MatchString(code):
		return clock
	case codeFormat.MatchString(code): // a postal code keeps its zeros
		return code
	}
	return ""
}

// plainFormats replaces each style's number format, since what a sheet shows is rounded, and its dates are ambiguous.
func (w *workbook) plainFormats() error {
	if w.Styles == nil || w.Styles.CellXfs == nil {
		return nil
	}
	ids, plain := map[string]*int{"": new(-1)}, make([]*int, len(w.Styles.CellXfs.Xf))
	for i := range plain {
		style, err := w.GetStyle(i)
		if err != nil {
			return damagedWorkbook(err)
		}
		code := plainFormat(style)
		if ids[code] == nil {
			added, err := w.NewStyle(&excelize.Style{CustomNumFmt: &code})
			if err != nil {
				return damagedWorkbook(err)
			}
			ids[code] = w.Styles.CellXfs.Xf[added].NumFmtID
		}
		plain[i] = ids[code]
	}
	for i, id := range plain {
		w.Styles.CellXfs.Xf[i].NumFmtID = id
	}
	return nil
}

// chooseSheet finds the sheet with a name, or else the only one that is visible and has anything in it.
func (w *workbook) chooseSheet(name string) (string, error) {
	sheets := w.GetSheetList()
	if name != "" {
		if i := slices.IndexFunc(sheets, func(sheet string) bool { return strings.EqualFold(sheet, name) }); i >= 0 {
			return sheets[i], nil
		}
		return "", fmt.Errorf("there is no sheet %.80q (--sheet); the sheets are %s", name, words.List(sheets))
	}
	sheets = slices.DeleteFunc(sheets, func(sheet string) bool {
		visible, _ := w.GetSheetVisible(sheet)
		return !visible || w.isEmpty(sheet)
	})
	switch len(sheets) {
	case 0:
		return "", errors.New("the workbook is empty")
	case 1:
		return sheets[0], nil
	}
	return "", fmt.Errorf("say which sheet to read with --sheet; the sheets are %s", words.List(sheets))
}

func (w *workbook) isEmpty(sheet string) bool {
	rows, err := w.Rows(sheet)
	if err != nil {
		return true
	}
	defer rows.Close()
	for rows.Next() {
		if cells, _ := rows.Columns(); len(cells) > 0 {
			return false
		}
	}
	return true
}

// mergedDown is cells of a column that were merged, and so all hold the value of the first.
type mergedDown struct {
	column, lastLine int
	value            string
}

// mergesByLine has them by their first line. Cells that are merged across are titles, and stay as they are.
func (w *workbook) mergesByLine(sheet string) (map[int][]mergedDown, error) {
	if !w.merges {
		return nil, nil
	}
	merged, err := w.GetMergeCells(sheet, true)
	byLine := map[int][]mergedDown{}
	for _, m := range merged {
		column, line, _ := excelize.CellNameToCoordinates(m.GetStartAxis())
		lastColumn, lastLine, _ := excelize.CellNameToCoordinates(m.GetEndAxis())
		if column > 0 && column == lastColumn {
			byLine[line] = append(byLine[line], mergedDown{column: column - 1, lastLine: lastLine})
		}
	}
	return byLine, err
}

// eachRow visits every line of a sheet. The cells end with the last that has a value.
func (w *workbook) eachRow(ctx context.Context, sheet string, keepSpace bool, visit AddRow) error {
	rows, err := w.Rows(sheet)
	if err != nil {
		return damagedWorkbook(err)
	}
	defer rows.Close()
	merges, err := w.mergesByLine(sheet)
	if err != nil {
		return damagedWorkbook(err)
	}
	var open []mergedDown
	for line := 1; rows.Next() && ctx.Err() == nil; line++ {
		cells, err := rows.Columns()
		if err != nil {
			return damagedWorkbook(err)
		}
		for i, cell := range cells {
			if cell, err = w.calculated(sheet, i+1, line, cell); err != nil {
				return err
			}
			if cells[i] = strings.TrimSpace(cell); keepSpace && cells[i] != "" {
				cells[i] = cell
			}
		}
		open = append(slices.DeleteFunc(open, func(m mergedDown) bool { return m.lastLine < line }), merges[line]...)
		for i := range open {
			if m := &open[i]; m.column < len(cells) {
				m.value = cmp.Or(m.value, cells[m.column])
				cells[m.column] = m.value
			} else if len(cells) > 0 {
				cells = append(padded(cells, m.column), m.value)
			}
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if err := visit(line, cells); err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), rows.Error())
}

// calculated works out a formula whose result was not stored.
func (w *workbook) calculated(sheet string, column, line int, stored string) (string, error) {
	if !w.stale {
		return stored, nil
	}
	place, _ := excelize.CoordinatesToCellName(column, line)
	if formula, _ := w.GetCellFormula(sheet, place); formula == "" {
		return stored, nil
	}
	switch value, err := w.CalcCellValue(sheet, place); {
	case err == nil:
		return value, nil
	case strings.HasPrefix(err.Error(), "#"): // such as #N/A
		return err.Error(), nil
	case stored == "" || stored == "0":
		return "", fmt.Errorf("the formula in %s has no stored result, and cannot be worked out (%.200w): "+
			"open the workbook in a spreadsheet program, and save it", place, err)
	}
	return stored, nil
}

func padded(cells []string, width int) []string {
	return append(cells, make([]string, max(width-len(cells), 0))...)
}
