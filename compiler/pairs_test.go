package compiler_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The sums of these whole numbers are exact in any order.
func TestProductsOfBFloat16sAgreeWithThoseOfDoubles(t *testing.T) {
	whole := func(shape ...int) *tensor.Tensor {
		return tensor.RandInt(-9, 10, shape...).Cast(tensor.BFloat16).Realize()
	}
	check := func(t *testing.T) {
		for _, s := range [][3]int{{7, 130, 37}, {2, 600, 3}, {21, 131, 16}, {5, 144, 2}} {
			m, k, n := s[0], s[1], s[2]
			for i, pair := range [][2]*tensor.Tensor{
				{whole(m, k), whole(k, n)}, {whole(m, k), whole(n, k).T()}, {whole(k, m).T(), whole(k, n)},
				{whole(m, k+3).Narrow(1, 1, k), whole(k, n).Flip(0)}, {whole(2, m, k), whole(2, k, n).Add(1)},
			} {
				want := pair[0].Cast(tensor.Float64).MatMul(pair[1].Cast(tensor.Float64)).Cast(tensor.BFloat16)
				if !slices.Equal(pair[0].MatMul(pair[1]).Float32s(), want.Float32s()) {
					t.Errorf("product %d of %v differs", i, s)
				}
			}
		}
	}
	devices.Each(t, check)
	devices.Use(t, "wide")
	if check(t); !strings.Contains(plan.Describe((*handle.Var)(whole(8, 256).MatMul(whole(256, 32))).Load()), "pairmuladd") {
		t.Error("the terms are not taken in pairs")
	}
}
