package table

import (
	"cmp"
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// speller returns how to write a type's values as a CSV file would hold them. logical is the file's own, as t may omit it.
// zone is nil unless the file notes one.
func speller(t parquet.Type, logical format.LogicalTypeValue, zone *time.Location) (spell func(parquet.Value) string, isText bool) {
	if l := t.LogicalType(); l != nil {
		logical = l.Value
	}
	whole := func(v parquet.Value) int64 {
		if t.Kind() == parquet.Int32 {
			return int64(v.Int32())
		}
		return v.Int64()
	}
	const dateAndTime = "2006-01-02 15:04:05.999999999"
	stamp := dateAndTime
	if l, ok := logical.(*format.TimestampType); zone != nil || ok && l.IsAdjustedToUTC {
		stamp += "Z07:00"
	}
	zone = cmp.Or(zone, time.UTC)
	instant := func(unit time.Duration, layout string) func(parquet.Value) string {
		perSecond := int64(time.Second / unit)
		return func(v parquet.Value) string {
			return time.Unix(whole(v)/perSecond, whole(v)%perSecond*int64(unit)).In(zone).Format(layout)
		}
	}
	switch l := logical.(type) {
	case *format.DateType:
		return func(v parquet.Value) string { return time.Unix(whole(v)*Day, 0).UTC().Format(time.DateOnly) }, false
	case *format.TimestampType:
		return instant(l.Unit.Value.Duration(), stamp), false
	case *format.TimeType:
		return instant(l.Unit.Value.Duration(), dateAndTime[len("2006-01-02 "):]), false
	case *format.DecimalType:
		return func(v parquet.Value) string {
			if t.Kind() == parquet.Int32 || t.Kind() == parquet.Int64 {
				return spellDecimal(big.NewInt(whole(v)), l.Scale)
			}
			return spellDecimal(twosComplement(v.ByteArray()), l.Scale)
		}, false
	case *format.Float16Type:
		return func(v parquet.Value) string { return spellFloat(halfFloat(v.ByteArray()), 32) }, false
	case *format.IntType:
		if !l.IsSigned {
			return func(v parquet.Value) string { return strconv.FormatUint(uint64(whole(v))&(1<<l.BitWidth-1), 10) }, false
		}
	}
	switch t.Kind() {
	case parquet.Boolean:
		return func(v parquet.Value) string { return strconv.FormatBool(v.Boolean()) }, false
	case parquet.Int32, parquet.Int64:
		return func(v parquet.Value) string { return strconv.FormatInt(whole(v), 10) }, false
	case parquet.Float:
		return func(v parquet.Value) string { return spellFloat(float64(v.Float()), 32) }, false
	case parquet.Double:
		return func(v parquet.Value) string { return spellFloat(v.Double(), 64) }, false
	case parquet.Int96: // Spark's times: nanoseconds, and a Julian day
		const julian1970 = 2440588
		return func(v parquet.Value) string {
			parts := v.Int96()
			return time.Unix((int64(parts[2])-julian1970)*Day, int64(parts[1])<<32|int64(parts[0])).In(zone).Format(stamp)
		}, false
	}
	return func(v parquet.Value) string {
		if text := string(v.ByteArray()); utf8.ValidString(text) && !strings.Contains(text, "\x00") {
			return text
		}
		return "0x" + hex.EncodeToString(v.ByteArray())
	}, true
}

// spellFloat takes NaN for a gap, as pandas does.
func spellFloat(value float64, bits int) string {
	if math.IsNaN(value) {
		return ""
	}
	if size := math.Abs(value); size >= 1e-4 && size < 1e16 {
		return strconv.FormatFloat(value, 'f', -1, bits)
	}
	return strconv.FormatFloat(value, 'g', -1, bits)
}

func spellDecimal(digits *big.Int, scale int32) string {
	if scale <= 0 {
		return digits.String()
	}
	value, _ := strconv.ParseFloat(digits.String()+"e-"+strconv.Itoa(int(scale)), 64)
	return spellFloat(value, 64)
}

func twosComplement(bigEndian []byte) *big.Int {
	n := new(big.Int).SetBytes(bigEndian)
	if len(bigEndian) > 0 && bigEndian[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bigEndian))))
	}
	return n
}

func halfFloat(littleEndian []byte) float64 {
	bits := uint32(littleEndian[0]) | uint32(littleEndian[1])<<8
	wide := bits&0x8000<<16 | bits&0x7fff<<13
	if bits&0x7c00 == 0x7c00 {
		wide |= 0x7f800000
	}
	return float64(math.Float32frombits(wide)) * (1 << 112) // the difference of the two exponents' biases
}
