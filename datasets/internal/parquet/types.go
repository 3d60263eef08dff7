package parquet

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// width returns the bytes of a value, or 0 if that is not a fixed number.
func (n *node) width() int {
	switch n.Type.V {
	case format.Int32, format.Float:
		return 4
	case format.Int64, format.Double:
		return 8
	case format.Int96:
		return 12
	case format.FixedLenByteArray:
		return int(n.TypeLength.V)
	}
	return 0
}

// fromBytes returns the function that makes a Go value of a stored one. That shares no memory with its page.
func (n *node) fromBytes() func([]byte) any {
	le, integer := binary.LittleEndian, n.fromInteger()
	switch n.Type.V {
	case format.Int32:
		return func(b []byte) any { return integer(int64(le.Uint32(b))) }
	case format.Int64:
		return func(b []byte) any { return integer(int64(le.Uint64(b))) }
	case format.Float:
		return func(b []byte) any { return math.Float32frombits(le.Uint32(b)) }
	case format.Double:
		return func(b []byte) any { return math.Float64frombits(le.Uint64(b)) }
	case format.Int96:
		const julian1970 = 2440588
		return func(b []byte) any {
			return time.Unix((int64(le.Uint32(b[8:]))-julian1970)*86400, int64(le.Uint64(b))).UTC()
		}
	}
	need(n.Type.V == format.ByteArray || n.Type.V == format.FixedLenByteArray && n.width() > 0, "a column has an unknown type")
	switch {
	case n.converted(deprecated.UTF8), n.converted(deprecated.Enum), n.converted(deprecated.Json), logical[format.StringType](n):
		return func(b []byte) any {
			need(utf8.Valid(b), "a string is not UTF-8")
			return string(b)
		}
	case n.converted(deprecated.Decimal):
		return func(b []byte) any {
			need(len(b) > 0 && len(b) <= 64, "a decimal has no digits, or too many")
			x := new(big.Int).SetBytes(b)
			if b[0] >= 0x80 {
				x.Sub(x, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
			}
			return n.decimal(x)
		}
	case logical[format.Float16Type](n):
		return func(b []byte) any {
			need(len(b) == 2, "a float16 does not have two bytes")
			return fromFloat16(le.Uint16(b))
		}
	}
	return func(b []byte) any { return bytes.Clone(b) }
}

// fromInteger is fromBytes for Int32, of which it ignores the upper bits, and Int64.
func (n *node) fromInteger() func(int64) any {
	convert := func(x int64) any { return int(x) }
	stamp, _ := n.LogicalType.Value.(*format.TimestampType)
	clock, _ := n.LogicalType.Value.(*format.TimeType)
	since1970 := func(unit time.Duration) func(int64) any {
		perSecond := int64(time.Second / unit)
		return func(x int64) any { return time.Unix(x/perSecond, x%perSecond*int64(unit)).UTC() }
	}
	switch {
	case n.converted(deprecated.Uint32):
		return func(x int64) any { return int(uint32(x)) }
	case n.converted(deprecated.Uint64):
		return func(x int64) any {
			if x < 0 {
				return uint64(x)
			}
			return int(x)
		}
	case n.converted(deprecated.Decimal):
		convert = func(x int64) any { return n.decimal(big.NewInt(x)) }
	case n.converted(deprecated.Date):
		convert = func(x int64) any { return time.Unix(x*86400, 0).UTC() }
	case stamp != nil && stamp.Unit.Value != nil:
		convert = since1970(stamp.Unit.Value.Duration())
	case n.converted(deprecated.TimestampMillis):
		convert = since1970(time.Millisecond)
	case n.converted(deprecated.TimestampMicros):
		convert = since1970(time.Microsecond)
	case clock != nil && clock.Unit.Value != nil:
		convert = func(x int64) any { return time.Duration(x) * clock.Unit.Value.Duration() }
	}
	if n.Type.V == format.Int32 {
		return func(x int64) any { return convert(int64(int32(x))) }
	}
	return convert
}

// decimal returns the float64 that is nearest to a decimal.
func (n *node) decimal(digits *big.Int) float64 {
	x, err := strconv.ParseFloat(digits.String()+"e"+strconv.Itoa(-int(n.Scale.V)), 64)
	need(err == nil, "a decimal is out of range")
	return x
}

func fromFloat16(h uint16) float32 {
	sign, rest := uint32(h>>15)<<31, uint32(h&0x7fff)<<13
	if h&0x7c00 == 0x7c00 { // an infinity or NaN
		return math.Float32frombits(sign | 0xff<<23 | rest)
	}
	return math.Float32frombits(sign|rest) * (1 << (127 - 15))
}
