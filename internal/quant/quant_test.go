package quant

import (
	"math/rand/v2"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/weights/ggml"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The decoders of package ggml, which are checked against the gguf library, are the oracle.
func TestUnpackEveryLayout(t *testing.T) {
	const rows, count = 3, 2
	random := rand.New(rand.NewPCG(1, 2))
	for _, q := range ggml.Quants {
		if q.Decode == nil {
			continue
		}
		data, values := make([]uint8, rows*count*q.Bytes), make([]float32, rows*count*q.Values)
		for i := range data {
			if data[i] = uint8(random.Uint32()); i%2 == 1 && data[i]&0x7c > 0x20 {
				data[i] &^= 0x5c // so that any Float16 is small
			}
		}
		for i := range rows * count {
			q.Decode(values[i*q.Values:][:q.Values], data[i*q.Bytes:][:q.Bytes])
		}
		packed, want := tensor.New(data, rows, count, q.Bytes), tensor.New(values, rows, count*q.Values)
		expect.Close(t, q.Name, Unpack(packed).Float64s(), want.Float64s(), 1e-6)
		x := expect.Wave(0, 1, count*q.Values).Sign() // which rounding to bytes leaves as it is
		expect.Close(t, q.Name+" in a product", x.Linear(Unpack(packed), nil).Float64s(), x.Linear(want, nil).Float64s(), 1e-4)
	}
}

func TestPackKeepsValuesWithinAStep(t *testing.T) {
	w := tensor.Cat(0, expect.Wave(1, 5, 64), tensor.Zeros(1, 64)).Realize()
	for bits, step := range map[int]float64{8: 0.6 / 127, 4: 1.0 / 8} {
		packed := Pack(w, bits).Realize()
		if expect.Close(t, "the values", Unpack(packed).Float64s(), w.Float64s(), step); packed.Size() != 12*(2+4*bits) {
			t.Errorf("%d bits give the shape %v", bits, packed.Shape())
		}
	}
}
