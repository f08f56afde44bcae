"""Writes the Excel fixtures, with openpyxl. data/tableformats_test.go has the same table as CSV."""

from datetime import date, datetime, time
from pathlib import Path

from openpyxl import Workbook

HERE = Path(__file__).parent / "workbooks"
ROWS = [
    ["Homes for sale"],
    [],
    ["town", "area", "share", "zip", "listed", "seen", "opens", "garden", "double", "label"],
    ["Bern", 1234.567, 0.125, 2134, date(2024, 2, 1), datetime(2024, 1, 31, 17, 30), time(9, 15), True, "=2*B4", "a"],
    [None, 1.234, 0.5, 10001, date(2024, 3, 2), datetime(2024, 2, 1, 8), time(23, 59), False, "=2*B5", "b"],
    [],
    [" Graz ", None, 1, 501, date(1999, 12, 31), None, time(12), True, "=SUM(C4:C5)", "a"],
]
FORMATS = {"B": "#,##0", "C": "0%", "D": "00000", "E": "mm-dd-yy", "F": '[$-407]d". "mmm', "I": '[Red]0.0" days"'}

if __name__ == "__main__":
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "Homes"
    for row in ROWS:
        sheet.append(row)
    for column, code in FORMATS.items():
        for cell in sheet[column][3:]:
            cell.number_format = code
    sheet.merge_cells("A1:J1")
    sheet.merge_cells("A4:A5")
    book.create_sheet("Empty")
    notes = book.create_sheet("Notes")
    notes.append(["Prices are in francs."])
    HERE.mkdir(exist_ok=True)
    book.save(HERE / "two-sheets.xlsx")
    notes.sheet_state = "hidden"
    book.save(HERE / "homes.xlsx")
