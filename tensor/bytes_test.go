package tensor_test

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestBytesAreCopiedAtOnce(t *testing.T) {
	load := func() *tensor.Tensor {
		data := []byte{1, 0, 2, 0, 0, 1, 255, 255}
		defer clear(data)
		return tensor.FromBytes(tensor.Int16, data, 2, 2)
	}
	for _, x := range []*tensor.Tensor{load(), jit.New(load)()} {
		if got := x.Ints(); !slices.Equal(got, []int{1, 2, 256, -1}) {
			t.Errorf("got %v", got)
		}
		if got := x.T().AppendBytes([]byte{9}); !slices.Equal(got, []byte{9, 1, 0, 0, 1, 2, 0, 255, 255}) {
			t.Errorf("the transpose has the bytes %v", got)
		}
	}
}

func TestBytesMustFit(t *testing.T) {
	for want, dtype := range map[string]tensor.DType{"int16 (3, 1) takes 6 bytes, not 3": tensor.Int16, "must be 0 or 1": tensor.Bool} {
		err := tensor.Try(func() { tensor.FromBytes(dtype, []byte{0, 1, 2}, 3, 1) })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFromFuncFillsWhenItIsNeeded(t *testing.T) {
	fills := 0
	x := tensor.FromFunc(tensor.Uint8, "cpu", func(dst []byte) error {
		fills++
		copy(dst, "abc")
		return nil
	}, 3)
	if fills != 0 {
		t.Error("it was filled at once")
	}
	x.ViewBytes(func(data []byte) {
		if string(data) != "abc" || fills != 1 {
			t.Errorf("%d fills gave %q", fills, data)
		}
	})
	expect.Values(t, "without a function", tensor.FromFunc(tensor.Float32, "cpu", nil, 2), 0, 0)
	expect.Error(t, "unexpected EOF", func() {
		tensor.FromFunc(tensor.Uint8, "cpu", func([]byte) error { return io.ErrUnexpectedEOF }).Realize()
	})
	expect.Error(t, "FromFunc", func() { tensor.FromFunc(tensor.Uint8, "abacus", nil) })
}
