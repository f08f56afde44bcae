// Package spelling lists how people write gaps, numbers and dates. The readers of files and an export's graph both go by it.
package spelling

import "strings"

// Missing are the cells that stand for no value among numbers.
var Missing = []string{"", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan", "?", "-", "–", "—", `\N`}

// MissingDates are how such cells start among dates, as pandas and databases write them.
var MissingDates = []string{"NaT", "NaN", "nan", "0000-00-00", "0001-01-01", "9999-12-31", "12/31/9999", "31/12/9999", "31.12.9999"}

// GroupedNumber matches a number whose digits may be in groups, with a point as its decimal mark.
const GroupedNumber = `^([1-9]\d{0,2}((,\d{3})+|( \d{3})+|('\d{3})+)|[1-9]\d?(,\d\d)+,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?$`

// AccountingZero matches a dash beside a currency sign, which is 0 in a spreadsheet's accounting format.
const AccountingZero = `^(\p{Sc} *[-–]|[-–] *\p{Sc})$`

const (
	// FirstShortYear starts the hundred years that two digits may stand for.
	FirstShortYear = 1940
	// FirstYear is the earliest year of a date. A smaller number is likelier to be a code.
	FirstYear = 1500
	// LastYear is the latest.
	LastYear = 2500
	// FarthestTime is that limit for a number, in seconds from 1970.
	FarthestTime = 530 * 365 * 86400
	// ExcelEpoch is the day number of 1 January 1970 in a spreadsheet.
	ExcelEpoch = 25569
)

// UnixUnits says how many of each make a second.
var UnixUnits = map[string]float64{"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

// Zones are hours ahead of UTC. A name with two meanings has the commoner.
var Zones = map[string]float64{
	"Z": 0, "z": 0, "UTC": 0, "UT": 0, "GMT": 0, "Uhr": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
	"MSK": 3, "IST": 5.5, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
	"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}

// DateWords has the months in English, German, French, Spanish, Italian, Portuguese and Dutch, and 0 for words that
// a date may hold besides.
var DateWords = func() map[string]int {
	all := map[string]int{}
	for month, names := range []string{
		"st nd rd th er of the at de del um mon monday tue tues tuesday wed wednesday thu thur thurs thursday fri friday " +
			"sat saturday sun sunday montag dienstag mittwoch donnerstag freitag samstag sonntag " +
			"lundi mardi mercredi jeudi vendredi samedi dimanche lunes martes miércoles jueves viernes sábado domingo",
		"jan january januar jänner janv janvier ene enero gen gennaio janeiro januari",
		"feb february februar févr février fév febrero febbraio fev fevereiro februari",
		"mar march mär mrz märz mars marzo março mrt maart",
		"apr april avr avril abr abril aprile",
		"may mai mayo mag maggio maio mei",
		"jun june juni juin junio giu giugno junho",
		"jul july juli juil juillet julio lug luglio julho",
		"aug august août ago agosto augustus",
		"sep sept september septembre septiembre set settembre setembro",
		"oct october okt oktober octobre octubre ott ottobre out outubro",
		"nov november novembre noviembre novembro",
		"dec december dez dezember déc décembre dic diciembre dicembre dezembro",
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = month
		}
	}
	return all
}()
