package tensor

import "fmt"

func polygammas(orders ...int) func(T) []T {
	return func(a T) (ts []T) {
		for _, n := range orders {
			ts = append(ts, a.Polygamma(n))
		}
		return ts
	}
}

var gammaRows = []row{
	{"a.lgamma()", T.Lgamma, "7:pos; 31:odd; 41; 3x5:view; -; 0x3; 5:f16; 5:i32; 9:=-1e-30,1e-30,1,2,1e10,-1e10,4e36,1e38,-4194303.5:const"},
	{"a.digamma()", T.Digamma, "7:pos; 31:odd:const; 5:i32; 41:const; 3x5:view:pos; -; 0x3; 5:f16:pos; 7:=1e-9,0.51,2.5,7.6,8,300,1e30"},
	// PyTorch's trigamma has only nine digits, so its zeta function is the oracle for the gradients in Float64.
	{"a.lgamma(), a.digamma()", func(a T) (T, T) { return a.Lgamma(), a.Digamma() }, "41:f64:const; 31:f64:odd:const;" +
		"12:f64:=1e-9,0.4999,1.0001,1.4616,2.0003,7.49,7.99,8,1e9,-7.9,-8.1,-170.25:const"},
	{"torch.special.zeta(2, a)", func(a T) T { return a.Polygamma(1) }, "9:f64:pos; 5:f64:=-0.01,-0.5,-1.3,-8.1,50"},
	{"a.polygamma(1)", polygammas(1), "7:pos; 6:=-0.125,-0.25,-1.25,-2.75,-8.125,1e4; 4:=0,inf,-inf,nan:const"},
	{"[a.polygamma(n) for n in (2, 3, 7)]", polygammas(2, 3, 7), "7:pos; 7:f64:pos; 5:f64:=-0.01,-0.4,-1.3,-8.1,50; 4:=0,-0,-2,nan:const"},
	{"a.polygamma(20)", polygammas(20), "7:f64:=0.5,1,3,6,9,20,-1.25:const"},
	{"a.polygamma(-1)", polygammas(-1), "3"},
}

func quantiles(fn func(T, any, int, ...Option) T, q any, axis int) func(T) []T {
	return func(a T) (ts []T) {
		for _, mode := range []string{"linear", "lower", "higher", "nearest", "midpoint"} {
			ts = append(ts, fn(a, q, axis, Interpolation(mode)))
		}
		return ts
	}
}

const (
	everyInterpolation = " for m in ('linear', 'lower', 'higher', 'nearest', 'midpoint')]"
	medianCases        = "3x7x2; 2x4:f64; 5x3:view; 3x0; 0x3; 3x1; 3x18:ties; 4x9:nan; 2x6:i32; 2x5:f16; 2x131; 2x5:bool"
	uniqueCases        = "3x7:ties:const; 131:i64:-9..9; -:const; 0x3:const; 5x3:view:i32; 7:bool; 9:f16:ties:const; 7:u8; 7:f64:=inf,0,-inf,nan,inf,0,1:const"
	searchCases        = "7:=-2,-1,0,0,0,1.5,inf 3x9:odd; 2x3:=0,1,1,-1,0,2 2x7:ties; 0 3; 1 -; 3:=1,2,3 0x2; 4:i64:=-3,0,0,5 19:i32; 8:i32:=-3,-2,-1,0,1,2,3,4 19;" +
		"5:f64:=-1,0,1,nan,nan 23:f64:odd; 3:f16:=-1,0,1 7:f16; 2x3 3x3; 2x3 3; - 3"
)

var statisticRows = []row{
	{"torch._assert_async((a > 0).all()) or a", func(a T) T { return a.Assert(a.Gt(0), "Op", "is not positive") }, "3:pos:const; 3:=1,-1,2:const"},
	{"a.median()", T.Median, "3x7; 2x3:f64; -; 14:ties; 27:nan; 6:i32; 7:f16; 0x3; 4:=inf,-inf,inf,inf"},
	{"a.median(1).values", over(T.Median, 1), medianCases},
	{"a.median(1)", func(a T) (T, T) { return a.MedianWithIndices(1) }, medianCases + "; 1x5:=1,nan,0,nan,2"},
	{"a.transpose(0, 1).flatten(1).median(1).values[None, :, None]", over(T.MedianKeep, 0, -1), keepCases},
	{"a.nanmedian(), a.nanmedian(1).values", func(a T) (T, T) { return a.NanMedian(), a.NanMedian(1) }, "3x7; 4x9:nan; 2x2:=nan,nan,1,2:const; 2x4:i32"},
	{"[a.quantile(0.3, 1, interpolation=m)" + everyInterpolation, quantiles(T.Quantile, 0.3, 1), "3x7x2; 2x4:f64; 5x6:view; 3x0; 3x1; 2x18:ties:const; 4x9:nan; 1x131:const"},
	{"[a.quantile(a.new_tensor([0, 0.5, 0.625, 1]), 0, interpolation=m)" + everyInterpolation, quantiles(T.Quantile, []float64{0, 0.5, 0.625, 1}, 0),
		"6x3; 5:f64; -; 5:=-inf,0,1,inf,inf:const"},
	{"[a.nanquantile(0.7, -1, interpolation=m)" + everyInterpolation, quantiles(T.NanQuantile, 0.7, -1), "3x6; 4x9:nan; 2x2:=nan,nan,1,nan:const"},
	{"a.quantile(b, 1)", func(a, b T) T { return a.Quantile(b, 1) }, "2x7 3:unit; 2x5:f64 -:f64:unit; 2x3 1:=1.5; 2x3 1:=nan; 2x3 1x1:unit"},
	{"a.quantile(1.5, 0)", func(a T) T { return a.Quantile(1.5, 0) }, "3"},
	{"a.unique(True, True, True)", T.Unique, uniqueCases},
	{"a.unique(True, True, True, dim=1)", func(a T) (T, T, T) { return a.UniqueAlong(1) }, "2x19:ties:const; 2x23x2:bool; 1x7:i32; 3x11:i8:-1..0; 3:const"},
	{"a.unique_consecutive(True, True, dim=0)", func(a T) (T, T, T) { return a.UniqueConsecutive(0) }, "19:ties:const; 23x2:bool; 0:i64; 4:=nan,nan,1,1:const"},
	{"torch.searchsorted(a, b)", func(a, b T) T { return a.SearchSorted(b) }, searchCases},
	{"torch.searchsorted(a, b, right=True)", func(a, b T) T { return a.SearchSorted(b, Right()) }, searchCases},
	{"torch.searchsorted(a.sort().values, b)", func(a, b T) T { a, _ = a.Sort(-1); return a.SearchSorted(b) }, "2x1031:i32:-500..500 2x57:i32:-510..510"},
	{"torch.searchsorted(a, 1.5), torch.searchsorted(a, 1)", func(a T) (T, T) { return a.SearchSorted(1.5), a.SearchSorted(1) }, "4:i64:=0,1,2,3"},
	{"a.bincount(), a.bincount(minlength=7)", func(a T) (T, T) { return a.Bincount(), a.Bincount(MinLength(7)) },
		"131:i64:0..11; 5:u8:0..3; 0:i64; 3:u8:=255,0,255; 2:i32:=1,-1; 2x2:i64:0..3; 3:const"},
	{"a.bincount(b)", func(a, b T) T { return a.Bincount(Weight(b)) },
		"19:i64:0..4 19:const; 19:i32:0..9 19:nan:const; 5:i64:0..2 5:f64:const; 5:i64:0..2 5:i32; 5:i64:0..2 4:const"},
	{"b.new_zeros(5).index_add(0, a, b)", func(a, b T) T { return a.Bincount(Weight(b), Length(5)) }, "9:i64:0..3 9; 2:i64:=0,5 2; 2:i64:=0,-1 2"},
}

// sampled returns the row of GridSample in one mode and padding, with and without AlignCorners.
func sampled(mode, padding, cases string, opts ...Option) row {
	opts = append(opts, Interpolation(mode))
	return row{fmt.Sprintf("[F.grid_sample(a, b / 2, %q, %q, align) for align in (False, True)]", mode, padding), func(a, b T) (T, T) {
		return a.GridSample(b.Div(2), opts...), a.GridSample(b.Div(2), append([]Option{AlignCorners()}, opts...)...)
	}, cases}
}

const (
	imageCases  = "2x2x3x5 2x2x3x2; 1x1x1x2:f64 1x2x2x2:f64; 1x1x3x2:const 1x8x1x2:=nan,0.3,0.3,nan,inf,0.3,0.3,-inf,-2,-2,2,2,0,0,9.25,-13.5:const"
	volumeCases = "; 2x2x2x3x4 2x2x1x3x3; 1x1x2x2x3:const 1x1x1x4x3:=nan,0.3,0.3,0.3,inf,0.3,0.3,0.3,-inf,-2,2,0:const"
)

var gridRows = []row{
	sampled("bilinear", "zeros", imageCases+volumeCases+"; 0x2x3x3 0x2x2x2; 1x2x3x3 1x0x2x2; 1x1x0x3 1x1x1x2; 1x1x3x3 2x1x1x2; 1x1x3x3 1x1x1x3; 1x1x3x4:nan 1x3x3x2:const"),
	sampled("bilinear", "border", imageCases+volumeCases, Replicate()),
	sampled("bilinear", "reflection", imageCases+volumeCases, Reflect()),
	sampled("nearest", "zeros", imageCases+volumeCases),
	sampled("nearest", "border", imageCases+volumeCases, Replicate()),
	sampled("nearest", "reflection", imageCases+volumeCases, Reflect()),
	sampled("bicubic", "zeros", imageCases+"; 1x1x2x2x2 1x1x1x1x3"),
	sampled("bicubic", "border", imageCases, Replicate()),
	sampled("bicubic", "reflection", imageCases, Reflect()),
	{"F.affine_grid(a, (2, 1, 3, 5), False), F.affine_grid(a, (2, 3, 1, 2), True)", func(a T) (T, T) {
		return a.AffineGrid([]int{2, 1, 3, 5}), a.AffineGrid([]int{2, 3, 1, 2}, AlignCorners())
	}, "2x2x3; 2x2x3:f64; 1x2x3; 2x3x4; 2x2x3:i32"},
	{"F.affine_grid(a, (1, 1, 2, 3, 4), True)", func(a T) T { return a.AffineGrid([]int{1, 1, 2, 3, 4}, AlignCorners()) }, "1x3x4"},
}
