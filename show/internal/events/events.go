package events

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"sync"
)

// A message is a protocol buffer. Its methods append the field of a number.
type message []byte

func (m message) key(field, wireType int) message {
	return binary.AppendUvarint(m, uint64(field<<3|wireType))
}

func (m message) integer(field, n int) message {
	return binary.AppendUvarint(m.key(field, 0), uint64(n))
}

func (m message) double(field int, x float64) message {
	return binary.LittleEndian.AppendUint64(m.key(field, 1), math.Float64bits(x))
}

func (m message) float(field int, x float32) message {
	return binary.LittleEndian.AppendUint32(m.key(field, 5), math.Float32bits(x))
}

func (m message) bytes(field int, data []byte) message {
	return append(binary.AppendUvarint(m.key(field, 2), uint64(len(data))), data...)
}

// text mends invalid UTF-8, for which a reader would refuse the whole event.
func (m message) text(field int, s string) message {
	return m.bytes(field, []byte(strings.ToValidUTF8(s, "\ufffd")))
}

// Version is the first record of a log.
func Version() []byte { return record(0, message{}.text(3, "brain.Event:2")) }

// Purge makes readers drop what came before it, from a step on. It is the start of a session, twice, since some pass over the first that they see.
func Purge(step int) []byte {
	const start = 1
	return slices.Repeat(record(step, message{}.bytes(7, message{}.integer(1, start))), 2)
}

// summary is the record of a Summary with one Value.
func summary(tag string, step int, value message) []byte {
	return record(step, message{}.bytes(5, message{}.bytes(1, append(message{}.text(1, tag), value...))))
}

// Scalar is the record of a number.
func Scalar(tag string, step int, x float64) []byte {
	return summary(tag, step, message{}.float(2, float32(x)))
}

// Image is the record of a PNG file in red, green and blue.
func Image(tag string, step, height, width int, png []byte) []byte {
	return summary(tag, step, message{}.bytes(4, message{}.integer(1, height).integer(2, width).integer(3, 3).bytes(4, png)))
}

// Text is the record of a tensor of one string, for the text plug-in.
func Text(tag string, step int, text string) []byte {
	const dtString = 7
	shape := message{}.bytes(2, message{}.integer(1, 1))
	tensor := message{}.integer(1, dtString).bytes(2, shape).text(8, text)
	return summary(tag, step, message{}.bytes(8, tensor).bytes(9, message{}.bytes(1, message{}.text(1, "text"))))
}

// edges are TensorFlow's: from 10⁻¹² to 10²⁰ on both sides of 0, each a tenth further than the last.
var edges = sync.OnceValue(func() []float64 {
	var positive, negative []float64
	for x := 1e-12; x < 1e20; x *= 1.1 {
		positive, negative = append(positive, x), append(negative, -x)
	}
	slices.Reverse(negative)
	return slices.Concat(negative, []float64{0}, positive, []float64{math.MaxFloat64})
})

// Histogram is the record of some finite values, at least one.
func Histogram(tag string, step int, values []float64) []byte {
	limits := edges()
	counts, first, last := make([]float64, len(limits)), len(limits), 0
	var sum, squares float64
	for _, x := range values {
		i, onEdge := slices.BinarySearch(limits, x)
		if onEdge && i < len(limits)-1 { // a bucket ends before its limit
			i++
		}
		counts[i]++
		first, last, sum, squares = min(first, i), max(last, i), sum+x, squares+x*x
	}
	first = max(first-1, 0) // an empty bucket gives the next its left edge
	packed := func(xs []float64) []byte {
		data, _ := binary.Append(nil, binary.LittleEndian, xs[first:last+1]) // it takes any floats
		return data
	}
	h := message{}.double(1, slices.Min(values)).double(2, slices.Max(values)).double(3, float64(len(values))).double(4, sum).double(5, squares)
	return summary(tag, step, message{}.bytes(5, h.bytes(6, packed(limits)).bytes(7, packed(counts))))
}
