package tensor

import "math"

const (
	wholeCases = "3x7; 2x3:f64; -; 0x3; 13:ties; 13:nan; 5:i32; 5:bool; 7:f16"
	axisCases  = "3x7x2; 2x3x2:f64; 5x3:view; 3x0; 0x3; 3x1; 5x7:ties; 7x5:nan; 2x5:i32; 2x131; 3"
	keepCases  = "2x3x5; 3x1x2:f64"
)

// over calls a reduction with the given axes.
func over(reduce func(T, ...int) T, axes ...int) func(T) T {
	return func(a T) T { return reduce(a, axes...) }
}

var reduceRows = []row{
	{"a.sum()", T.Sum, wholeCases + "; 300:u8; 1009:bf16:pos:const"},
	{"a.sum(1)", over(T.Sum, 1), axisCases},
	{"a.sum((0, -1), keepdim=True)", over(T.SumKeep, 0, -1), keepCases + "; 3"},
	{"a.sum(-1)", over(T.Sum, -1), "-"},
	{"real(a).mean()", T.Mean, wholeCases + "; 1009:f16:100..200:const"},
	{"real(a).mean(1)", over(T.Mean, 1), axisCases},
	{"a.mean((0, -1), keepdim=True)", over(T.MeanKeep, 0, -1), keepCases},
	{"a.prod()", T.Prod, wholeCases + "; 3:=2,0,3; 4:f64:=2,0,3,0"},
	{"a.prod(1)", over(T.Prod, 1), axisCases},
	{"a.prod(2, keepdim=True).prod(0, keepdim=True)", over(T.ProdKeep, 0, -1), keepCases},
	{"a.amax()", T.Max, wholeCases},
	{"a.amax(1)", over(T.Max, 1), axisCases},
	{"a.amax((0, -1), keepdim=True)", over(T.MaxKeep, 0, -1), keepCases},
	{"a.amin()", T.Min, wholeCases},
	{"a.amin(1)", over(T.Min, 1), axisCases},
	{"a.amin((0, -1), keepdim=True)", over(T.MinKeep, 0, -1), keepCases},
	{"a.all(), a.any()", func(a T) (T, T) { return a.All(), a.Any() }, wholeCases + "; 3:pos; 2:=0,0"},
	{"a.all(1, keepdim=True), a.any(1, keepdim=True)", func(a T) (T, T) { return a.AllKeep(1), a.AnyKeep(1) }, "11x2:bool; 3x0"},
	{"real(a).var()", T.Var, wholeCases + "; 4:=1000,1001,1002,1003"},
	{"real(a).var(1)", over(T.Var, 1), axisCases},
	{"a.var((0, -1), keepdim=True)", over(T.VarKeep, 0, -1), keepCases},
	{"real(a).std()", T.Std, wholeCases + "; 3:=2,2,2"},
	{"a.std((0, -1), keepdim=True)", over(T.StdKeep, 0, -1), keepCases},
	{"a.logsumexp(1)", over(T.LogSumExp, 1), axisCases + "; 2x2:=1000,1000,-inf,-inf"},
	{"a.logsumexp((0, -1), keepdim=True)", over(T.LogSumExpKeep, 0, -1), keepCases},
	{"[torch.linalg.vector_norm(a, p, 1) for p in (0, 1, 2, 3, inf, -inf)]", func(a T) []T {
		return []T{a.Norm(0, 1), a.Norm(1, 1), a.Norm(2, 1), a.Norm(3, 1), a.Norm(math.Inf(1), 1), a.Norm(math.Inf(-1), 1)}
	}, "3x7; 2x3:f64; 2x2:=0,0,0,-1"},
	{"torch.linalg.vector_norm(a, 2, keepdim=True)", func(a T) T { return a.NormKeep(2) }, "3x5; 0; 2:f16:=300,400"},
}

const orderCases = "3x7x2; 2x3:f64; 5x3:view; 3x0; 0x3; 3x1; 3x19:ties; 2x19:nan; 2x5:i32; 2x5:f16; 2x5:bool"

var orderRows = []row{
	{"a.argmax(1), a.argmin(1)", func(a T) (T, T) { return a.ArgMax(1), a.ArgMin(1) }, axisCases + "; 1x3:=-inf,-inf,-inf"},
	{"a.argmax(0)", func(a T) T { return a.ArgMax(0) }, "-; 5x19; 7:u8"},
	{"a.cumsum(1)", func(a T) T { return a.CumSum(1) }, orderCases + "; 2x131"},
	{"a.cumsum(0)", func(a T) T { return a.CumSum(0) }, "-; -:i32; 3x19"},
	{"a.cumprod(1)", func(a T) T { return a.CumProd(1) }, orderCases},
	{"a.cummax(1)", func(a T) (T, T) { return a.CumMax(1) }, orderCases},
	{"a.cummin(-1)", func(a T) (T, T) { return a.CumMin(-1) }, orderCases + "; -"},
	{"a.logcumsumexp(-1)", func(a T) T { return a.LogCumSumExp(-1) },
		"3x7; 5:f64; -; 0; 4:f64:=-1000,-1001,1000,0:const; 4:=-inf,-inf,1,2; 5:=1,-inf,-inf,-inf,2; 13:nan:const"},
	{"a.sort(dim=1, stable=True)", func(a T) (T, T) { return a.Sort(1) }, orderCases + "; 1x23:odd; 1x131; 1x7:u8; 1x7:i64"},
	{"a.sort(dim=0, descending=True, stable=True)", func(a T) (T, T) { return a.Sort(0, Descending()) }, "19x2:ties; 23:odd; -; 7:i32"},
	{"a.argsort(dim=-1, stable=True)", func(a T) T { return a.ArgSort(-1) }, "3x7; 11:ties"},
	{"a.topk(2, 1)", func(a T) (T, T) { return a.TopK(2, 1) }, "3x7x2; 2x3:f64; 5x3:view; 0x3; 3x1; 1x7:nan"},
	{"[x[:, :3] for x in a.sort(dim=1, descending=True, stable=True)]", func(a T) (T, T) { return a.TopK(3, 1) },
		"2x211x2:const; 1x199; 2x199:ties:const; 1x199:nan:const; 1x199:bool; 1x199:u8:0..0; 2x307:i32"},
	{"a.topk(0, 0)", func(a T) (T, T) { return a.TopK(0, 0) }, "3"},
}

const moveCases = "2x3x5; 2x3x2:f64; 3x2x5:view; 2x0x3; 1x3x1:i32"

func pad(amounts []int, opts ...Option) func(T) T {
	return func(a T) T { return a.Pad(amounts, opts...) }
}

var moveRows = []row{
	{"a.reshape(3, -1)", func(a T) T { return a.Reshape(3, -1) }, moveCases + "; 7; -"},
	{"a.reshape(())", func(a T) T { return a.Reshape() }, "1x1; 2"},
	{"a.reshape(0, -1)", func(a T) T { return a.Reshape(0, -1) }, "0x3"},
	{"a.flatten(), a.flatten(1), a.flatten(0, -2)", func(a T) (T, T, T) { return a.Flatten(), a.Flatten(1), a.Flatten(0, -2) }, moveCases},
	{"a.flatten()", T.Flatten, "-"},
	{"a.unflatten(1, (-1, 2))", func(a T) T { return a.Unflatten(1, -1, 2) }, "2x6x3; 2x5"},
	{"a.squeeze(), a.squeeze(0), a.squeeze(-1)", func(a T) (T, T, T) { return a.Squeeze(), a.Squeeze(0), a.Squeeze(-1) }, "1x3x1x2; -"},
	{"a.unsqueeze(0), a.unsqueeze(-1)", func(a T) (T, T) { return a.Unsqueeze(0), a.Unsqueeze(-1) }, "2x3; -"},
	{"a.expand(2, -1, 5)", func(a T) T { return a.Expand(2, -1, 5) }, "3x1; 1x3x5:f64; 0x1; 3x2; 5; 3x1:f16"},
	{"a.permute(2, 0, -2)", func(a T) T { return a.Permute(2, 0, -2) }, moveCases + "; 2x3"},
	{"a.transpose(0, -1)", func(a T) T { return a.Transpose(0, -1) }, moveCases + "; -; 3; 19x37"},
	{"a.mT", T.T, "2x3x5; 3"},
	{"a.movedim(0, -1)", func(a T) T { return a.MoveAxis(0, -1) }, moveCases},
	{"a.flip(0, -1)", func(a T) T { return a.Flip(0, -1) }, moveCases + "; 3"},
	{"a.narrow(1, 1, 2), a.narrow(-1, -1, 1), a.narrow(0, 1, 0)",
		func(a T) (T, T, T) { return a.Narrow(1, 1, 2), a.Narrow(-1, -1, 1), a.Narrow(0, 1, 0) }, moveCases},
	{"a.unfold(1, 3, 2)", func(a T) T { return a.Unfold(1, 3, 2) }, "2x8x2; 2x7:f64; 2x3:view; 2x2"},
	{"a.unfold(0, 2, 5), a.unfold(0, 5, 1)", func(a T) (T, T) { return a.Unfold(0, 2, 5), a.Unfold(0, 5, 1) }, "13; 5"},
	{"a.repeat(2, 1, 3)", func(a T) T { return a.Repeat(2, 1, 3) }, "2x3; 2x1x2:f64; -; 0; 1x1x1x1"},
	{"a.repeat_interleave(2, 1)", func(a T) T { return a.RepeatInterleave(1, 2) }, moveCases},
	{"a.repeat_interleave(torch.tensor([2, 0, 3]), 1)", func(a T) T { return a.RepeatInterleave(1, 2, 0, 3) }, moveCases},
	{"a.roll(1, 1), a.roll(-7, -1)", func(a T) (T, T) { return a.Roll(1, 1), a.Roll(-7, -1) }, moveCases},
	{"torch.cat([a, b, c], 1)", func(a, b, c T) T { return Cat(1, a, b, c) },
		"2x3x2 2x1x2 2x5x2:view; 2x1:f64 2x0:f64 2x2:f64; 1x2:i32 1x1:f16 1x2:bool; 2x3 3x3 2x3; - - -"},
	{"torch.stack([a, b], -1), torch.stack([a, a], 0)", func(a, b T) (T, T) { return Stack(-1, a, b), Stack(0, a, a) },
		"2x3 2x3:view; - -; 0 0; 2 3"},
	{"a.split(2, 1)", func(a T) []T { return a.Split(1, 2) }, moveCases},
	{"a.split([1, 0, 2], 1)", func(a T) []T { return a.Split(1, 1, 0, 2) }, moveCases},
	{"a.chunk(4, -1)", func(a T) []T { return a.Chunk(-1, 4) }, "2x7; 5; 2; 0"},
	{"a.unbind(1)", func(a T) []T { return a.Unbind(1) }, moveCases},
	{"a.diagonal(0, 0, 1), a.diagonal(1, -1, 0), a.diagonal(-1, 1, 2), a.diagonal(9, 0, 2)",
		func(a T) []T {
			return []T{a.Diagonal(0, 0, 1), a.Diagonal(1, -1, 0), a.Diagonal(-1, 1, 2), a.Diagonal(9, 0, 2)}
		}, moveCases},
	{"a.diag(0), a.diag(2), a.diag(-1)", func(a T) (T, T, T) { return a.Diag(0), a.Diag(2), a.Diag(-1) }, "3; 3x5; 0; 3:nan; 2x2x2"},
	{"a.tril(0), a.tril(-1), a.triu(1), a.triu(-9)", func(a T) []T { return []T{a.Tril(0), a.Tril(-1), a.Triu(1), a.Triu(-9)} },
		moveCases + "; 5x3:nan; 3x3:bool; 3"},
	{"F.pad(a, (1, 2, 0, 1))", pad([]int{1, 2, 0, 1}), moveCases + "; 3"},
	{"F.pad(a, (-1, 2, -1, -1), value=7)", pad([]int{-1, 2, -1, -1}, Fill(7)), "3x5; 2x2:i32; 1x3"},
	{"F.pad(a, (2, 1, 0, 2), 'reflect')", pad([]int{2, 1, 0, 2}, Reflect()), "2x3x5; 1x3x3:f64; 1x2x5"},
	{"F.pad(a, (4, 1, 2, 0), 'replicate')", pad([]int{4, 1, 2, 0}, Replicate()), "2x3x2; 1x1x1:f64"},
	{"F.pad(a, (2, 3, 1, 1), 'circular')", pad([]int{2, 3, 1, 1}, Circular()), "2x3x5; 1x1x3:f64; 1x2x2"},
	{"[F.pad(a, (-1, 2), mode) for mode in ('reflect', 'replicate', 'circular')]", func(a T) []T {
		return []T{a.Pad([]int{-1, 2}, Reflect()), a.Pad([]int{-1, 2}, Replicate()), a.Pad([]int{-1, 2}, Circular())}
	}, "2x5"},
	{"a.unflatten(2, (2, -1)).transpose(1, 2)", func(a T) T { return a.Rearrange("b n (h d) -> b h n d", map[string]int{"h": 2}) },
		"2x3x6; 2x3x5; 2x6"},
	{"a.movedim(0, -1).flatten(0, -2).unsqueeze(0)", func(a T) T { return a.Rearrange("c ... -> 1 (...) c", nil) }, moveCases},
	{"a.squeeze(1).mT.flatten()", func(a T) T { return a.Rearrange("a () b -> (b a)", nil) }, "2x1x3"},
}

func at(indices ...any) func(T) T { return func(a T) T { return a.Index(indices...) } }

func scatterReduce(how string, opts ...Option) func(a, b, c T) T {
	return func(a, b, c T) T { return a.ScatterReduce(1, b, c, how, opts...) }
}

const (
	indexCases   = "3x5x4; 3x4x3:f64; 4x5x3:view:i32"
	scatterCases = "3x5 3x7:i64:0..4 3x7; 2x3:f64 2x5:i64:0..2 2x5:f64; 3x5:ties 3x7:i64:0..4 3x7:ties; 2x3:i32 1x5:i64:0..2 2x6:i32"
)

var all = Slice(nil, nil, nil)

var indexRows = []row{
	{"a[1]", at(1), indexCases + "; 2; 1; -"},
	{"a[-1, 2, -3]", at(-1, 2, -3), indexCases + "; 3x3x2"},
	{"a[1:, :-1, 1:100:2]", at(Slice(1, nil, nil), Slice(nil, -1, nil), Slice(1, 100, 2)), indexCases + "; 1x0x1"},
	{"a[2:1], a[-100:2], a[5:]", func(a T) (T, T, T) {
		return a.Index(Slice(2, 1, 1)), a.Index(Slice(-100, 2, 1)), a.Index(Slice(5, nil, 1))
	}, "3x2"},
	{"a.flip(0, 1)[:, 1::2]", at(Slice(nil, nil, -1), Slice(-2, -100, -2)), indexCases},
	{"a[None, ..., None, 1]", at(nil, Ellipsis(), nil, 1), indexCases + "; 3"},
	{"a[...], a[None], a[()]", func(a T) (T, T, T) { return a.Index(Ellipsis()), a.Index(nil), a.Index() }, "-; 2"},
	{"a[b]", T.Index,
		"7x3 2x5:i64:-7..6; 5:f64 7:i32:0..4; 5x2:f16 -:i64:0..4; 5x2 0:i64; 5x2 2:i64:=0,5; 5x2 1:i64:=-6; 5 2:const; 0x2 1:i64:=0"},
	{"a[b.long()]", T.Index, "300 5:u8:200..255; 300 5:i8"},
	{"a[b]", T.Index, "5x3 5:bool; 3x5x2:f64 3x5:bool; 3x5:view 3x5:bool; 3 3:bool:=0,0,0; 3 -:bool:=1; 3 4:bool"},
	{"a[:, b, c]", func(a, b, c T) T { return a.Index(all, b, c) },
		"2x5x4 3x1:i64:-5..4 2:i32:0..3; 2x3x3x2:f64 4:i64:0..2 -:i64:0..2; 2x3x4 3:bool:=1,0,1 2:i64:0..3; 2x5x4 2:i64:0..3 3:i64:0..3; 2x5x4 1:i64:=0 1:i64:=4"},
	{"a[:, b, :, c]", func(a, b, c T) T { return a.Index(all, b, all, c) }, "2x5x3x4 3x1:i64:0..4 2:i64:0..3"},
	{"a[:, b, None, c]", func(a, b, c T) T { return a.Index(all, b, nil, c) }, "2x5x4 3:i64:0..4 3:i64:0..3"},
	{"a[:, [2, 0], 1]", at(all, []int{2, 0}, 1), indexCases},
	{"a[[1], :, [2, 0]]", at(1, all, []int{2, 0}), indexCases}, // as in NumPy, an int counts as an array
	{"a[..., [True, False, True]]", at(Ellipsis(), []bool{true, false, true}), "2x3"},
	{"put(a, ix[1:, ::2], b)", func(a, b T) T { return a.Put(b, Slice(1, nil, nil), Slice(nil, nil, 2)) },
		"3x5 2x3; 3x5:f64 3:f64; 3x5:view -; 3x5 1x1x2x1; 3x5:i32 3:i32; 3x5 2"},
	{"put(a, ix[-1, 0], 7)", func(a T) T { return a.Put(7, -1, 0) }, "3x5; 2x2x2:u8; 3"},
	{"put(a, b, c)", func(a, b, c T) T { return a.Put(c, b) },
		"5x3 2:i64:=3,-5 2x3; 5x3 5:bool -; 3x5:f64 3x5:bool -:f64; 3 3:bool:=1,0,1 2; 3x2 3:bool:=1,0,1 2; 3 2:i64:=1,1 2:const; 3 1:i64:=3 1"},
	{"a.gather(1, b)", func(a, b T) T { return a.Gather(1, b) },
		"3x5 3x7:i64:0..4; 3x5x2:f64 2x3x1:i64:0..4; 3x5:view 3x2:i32:0..4; 3x5 3x0:i64; 3x5 4x1:i64:0..4; 1x2 1x1:i64:=2; 1x2 1x1:i64:=-1"},
	{"a.gather(0, b)", func(a, b T) T { return a.Gather(0, b) }, "- -:i64:=0; 5 -:i64:=3"},
	{"F.embedding(b, a)", T.Embedding, "5x3 2x4:i64:0..4; 5x3:f64 -:i32:=2; 5x3 0:i64; 5x3 1:i64:=5; 5x3 1:i64:=-1; 5x3 2"},
	{"a.index_select(1, b)", func(a, b T) T { return a.IndexSelect(1, b) },
		"2x5x3 7:i64:0..4; 2x5:f64 -:i32:=2; 2x5 1:i64:=-1; 2x5 1x1:i64:=0"},
	{"a.masked_select(b)", T.MaskedSelect, "3x5 5:bool; 3x1:f64 3x4:bool; - -:bool:=1; 0 1:bool"},
	{"a.nonzero()", T.Nonzero, "3x5x2:ties; 7:bool; -:=1; -:=0; 0x3; 7:odd"},
	{"a.scatter(1, b, c)", func(a, b, c T) T { return a.Scatter(1, b, c) },
		"3x5 3x3:i64:perm 3x3; 2x4:f64 2x3:i64:perm 2x3:f64; 3x5:i32 2x7:i64:0..4 3x9:i32; 2x3:bool 2x2:i64:perm 2x2:bool; 1x2 1x1:i64:=2 1x1; 2x2 2x2:i64:perm 2x1"},
	{"a.scatter(0, b, 2.5)", func(a, b T) T { return a.Scatter(0, b, 2.5) }, "5x3 2x2:i64:0..4; - -:i64:=0; 3:f16 0:i64"},
	{"a.scatter_add(1, b, c)", func(a, b, c T) T { return a.ScatterAdd(1, b, c) }, scatterCases + "; 2x3:f16 2x7:i64:0..2 2x7:f16"},
	{"a.scatter_reduce(1, b, c, 'sum', include_self=False)", scatterReduce("sum", ExcludeSelf()), scatterCases},
	{"a.scatter_reduce(1, b, c, 'prod')", scatterReduce("prod"), scatterCases},
	{"a.scatter_reduce(1, b, c, 'mean')", scatterReduce("mean"), scatterCases},
	{"a.scatter_reduce(1, b, c, 'mean', include_self=False)", scatterReduce("mean", ExcludeSelf()), scatterCases},
	{"a.scatter_reduce(1, b, c, 'amax')", scatterReduce("amax"), scatterCases + "; 3x5 3x7:i64:0..4 3x7:nan"},
	{"a.scatter_reduce(1, b, c, 'amin', include_self=False)", scatterReduce("amin", ExcludeSelf()),
		"3x5 3x7:i64:0..4 3x7; 2x3:i32 2x5:i64:0..2 2x5:i32"},
	{"a.narrow(1, b.item(), 2)", func(a, b T) T { return a.NarrowAt(1, b, 2) },
		"2x7x3 -:i64:=3; 2x5:f64 1:i32:=3; 2x5 -:i64:=4; 2x5 2:i64"},
	{"F.pad(a[:, 3:3 + b], (0, 4 - b))", func(a, b T) T { return a.NarrowAt(1, 3, 4, Length(b)) },
		"2x5:nan -:i64:=2; 2x9 -:i64:=4; 2x5 -:i64:=0"},
	{"put(a, ix[:, b:b + c.shape[1]], c)", func(a, b, c T) T { return a.PutAt(1, b, c) },
		"2x7x3 -:i64:=3 2x2x3; 2x5:f64 -:i32:=4 2x1:f64; 2x5 -:i64:=0 1x5; 2x5 -:i64:=3 2x3"},
	{"put(a, ix[:, 3:3 + b], c[:, :b])", func(a, b, c T) T { return a.PutAt(1, 3, c, Length(b)) },
		"2x5 -:i64:=2 2x4; 2x5 -:i64:=0 2x4; 2x5 -:i64:=3 2x4"},
}
