package tensor

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

func vmap1(fn func(T) T, a T) T { return Vmap(func(x ...T) T { return fn(x[0]) }, a) }

func vmap2(fn func(T, T) T, a, b T) T { return Vmap(func(x ...T) T { return fn(x[0], x[1]) }, a, b) }

// gradOf is torch.func.grad.
func gradOf(fn func(T) T) func(T) T {
	return func(x T) T {
		x.SetRequiresGrad(true)
		return Gradient(fn(x), x)[0]
	}
}

func tangent(fn func(T) T, x, v T) T {
	_, dy := JVP(fn, x, v)
	return dy
}

func mixed[R any](dtype DType, fn func() R) (result R) {
	Autocast(dtype, func() { result = fn() })
	return result
}

func gram(m T) T { return m.MatMul(m.T()).Add(Eye(m.Dim(0))) }

// recurrence runs a tiny recurrent network, and returns all its states and the last.
func recurrence(xs, w T) T {
	last, all := Scan(func(h, x []T) (next, outputs []T) {
		next = []T{h[0].MatMul(w).Add(x[0]).Sigmoid()}
		return next, []T{next[0].Softmax(0)}
	}, []T{ZerosLike(xs.Index(0))}, []T{xs})
	return all[0].Mul(last[0])
}

const (
	pyVmap, pyGrad, pyJVP = "torch.func.vmap", "torch.func.grad", "torch.func.jvp"
	pyCheckpoint          = "(lambda f, x: __import__('torch.utils.checkpoint').utils.checkpoint.checkpoint(f, x, use_reentrant=False))"
	pyBFloat16, pyFloat16 = "torch.autocast('cpu', torch.bfloat16)", "torch.autocast('cpu', torch.float16)"
	pyRecurrence          = "(lambda xs, w: (lambda hs: hs.softmax(1) * hs[-1])(torch.stack(list(" +
		"__import__('itertools').accumulate(xs, lambda h, x: (h @ w + x).sigmoid(), initial=torch.zeros_like(xs[0])))[1:])))"
)

var transformRows = []row{
	{pyVmap + "(lambda x: (x @ b).tanh().sum())(a)", func(a, b T) T { return vmap1(func(x T) T { return x.MatMul(b).Tanh().Sum() }, a) },
		"5x3:f64 3x2:f64; 1x2x3 3; 0x3 3x2"},
	{pyVmap + "(lambda x: b * 2)(a)", func(a, b T) T { return vmap1(func(T) T { return b.Mul(2) }, a) }, "4 3"},
	{pyVmap + "(lambda x: " + pyVmap + "(lambda y: (x * y).softmax(0) @ c)(b))(a)", func(a, b, c T) T {
		return vmap1(func(x T) T { return vmap1(func(y T) T { return x.Mul(y).Softmax(0).MatMul(c) }, b) }, a)
	}, "2x3:f64 4x3:f64 3x5:f64"},
	{pyVmap + "(" + pyVmap + "(" + pyGrad + "(lambda x: (x.sigmoid() @ b).logsumexp(0))))(a)", func(a, b T) T {
		return vmap1(func(x T) T { return vmap1(gradOf(func(x T) T { return x.Sigmoid().MatMul(b).LogSumExp(0) }), x) }, a)
	}, "2x4x3:f64 3x5:f64; 2x2x3:const 3x2"},
	{pyVmap + "(lambda x, y: " + pyGrad + "(lambda w: F.cross_entropy(F.linear(x, w), y))(c))(a, b)", func(a, b, c T) T {
		return vmap2(func(x, y T) T { return Gradient(x.Linear(c, nil).CrossEntropy(y), c)[0] }, a, b)
	}, "5x3:f64 5:i64:0..3 4x3:f64; 5x2x3:const 5x2:i64:0..3 4x3"},
	{pyVmap + "(lambda x: " + pyGrad + "(lambda w: F.max_pool2d(F.conv2d(x, w, padding=1, groups=2), 2).sin().sum())(b))(a)", func(a, b T) T {
		return vmap1(func(x T) T { return Gradient(x.Conv2d(b, nil, Padding(1), Groups(2)).MaxPool2d(2).Sin().Sum(), b)[0] }, a)
	}, "3x2x4x5x4:f64 6x2x3x3:f64"},
	{pyVmap + "(lambda i: " + pyGrad + "(lambda w: F.embedding(i, w).sin().sum())(b))(a)", func(a, b T) T {
		return vmap1(func(i T) T { return Gradient(b.Embedding(i).Sin().Sum(), b)[0] }, a)
	}, "3x4:i64:0..4 5x2"},
	{pyVmap + "(lambda v: torch.func.vjp(lambda x: (x @ b).softmax(0), a)[1](v)[0])(c)", func(a, b, c T) T {
		y := a.MatMul(b).Softmax(0)
		return vmap1(func(v T) T { return VJP(y, v, a)[0] }, c)
	}, "3:f64 3x4:f64 5x4:f64"},
	{pyVmap + "(lambda v: torch.func.vjp(" + pyVmap + "(lambda x: x.softmax(0)), a)[1](v)[0])(b)", func(a, b T) T {
		y := vmap1(func(x T) T { return x.Softmax(0) }, a)
		return vmap1(func(v T) T { return VJP(y, v, a)[0] }, b)
	}, "2x3:f64 4x2x3:f64"},
	{pyVmap + "(lambda x: " + pyRecurrence + "(x, b))(a)", func(a, b T) T { return vmap1(func(x T) T { return recurrence(x, b) }, a) },
		"2x4x3:f64 3x3:f64; 0x4x3 3x3"},
	{pyVmap + "(lambda w: " + pyRecurrence + "(a, w))(b)", func(a, b T) T { return vmap1(func(w T) T { return recurrence(a, w) }, b) }, "4x3 2x3x3"},
	{pyVmap + "(lambda x: " + pyGrad + "(lambda w: " + pyRecurrence + "(x, w).sin().sum())(b))(a)", func(a, b T) T {
		return vmap1(func(x T) T { return Gradient(recurrence(x, b).Sin().Sum(), b)[0] }, a)
	}, "2x4x3 3x3"},
	{pyVmap + "(lambda m, v: torch.linalg.solve(torch.linalg.cholesky(m @ m.T + torch.eye(3)), v) + torch.linalg.solve(c @ c.T + torch.eye(3), v))(a, b)",
		func(a, b, c T) T {
			return vmap2(func(m, v T) T { return gram(m).Cholesky().Solve(v).Add(gram(c).Solve(v)) }, a, b)
		}, "4x3x3:f64 4x3:f64 3x3:f64"},

	// PyTorch's gradient of the tangent of solve fails its own gradcheck.
	{pyJVP + "(lambda m: torch.linalg.cholesky(m @ m.T + torch.eye(3)).inverse() @ m, (a,), (b,))", func(a, b T) (T, T) {
		return JVP(func(m T) T { return gram(m).Cholesky().Solve(m) }, a, b)
	}, "3x3:f64 3x3:f64"},
	{pyJVP + "(lambda x: (x @ c).tanh() * a.sum(), (a,), (b,))", func(a, b, c T) (T, T) {
		return JVP(func(x T) T { return x.MatMul(c).Tanh().Mul(a.Sum()) }, a, b)
	}, "2x3:f64 2x3:f64 3x4:f64; 3:const 3:const 3x2; 3:const 3 3x2:const"},
	{pyJVP + "(lambda x: torch.where(x > 0, x.log(), x.floor()), (a,), (b,))", func(a, b T) (T, T) {
		return JVP(func(x T) T { return Where(x.Gt(0), x.Log(), x.Floor()) }, a, b)
	}, "4:const:=0,-1,2,3 4:const"},
	{pyJVP + "(" + pyGrad + "(lambda x: (x.softmax(0) @ c).sin().sum()), (a,), (b,))", func(a, b, c T) (T, T) {
		return JVP(gradOf(func(x T) T { return x.Softmax(0).MatMul(c).Sin().Sum() }), a, b)
	}, "3:f64 3:f64 3x4:f64; 3:const 3:const 3x4:const"},
	{pyJVP + "(lambda x: " + pyJVP + "(lambda y: (x * y).sigmoid(), (x,), (b,))[1], (a,), (c,))", func(a, b, c T) (T, T) {
		return JVP(func(x T) T { return tangent(func(y T) T { return x.Mul(y).Sigmoid() }, x, b) }, a, c)
	}, "3 3 3; 3:const 3:const 3:const"},
	{"torch.func.jacfwd(lambda x: (x @ b).softmax(0))(a).T", func(a, b T) T {
		return vmap1(func(v T) T { return tangent(func(x T) T { return x.MatMul(b).Softmax(0) }, a, v) }, Eye(3))
	}, "3 3x4; 3:const 3x4"},
	{pyJVP + "(" + pyVmap + "(lambda x: x.softmax(0) @ c), (a,), (b,))", func(a, b, c T) (T, T) {
		return JVP(func(xs T) T { return vmap1(func(x T) T { return x.Softmax(0).MatMul(c) }, xs) }, a, b)
	}, "2x3:f64 2x3:f64 3x4:f64"},
	{pyJVP + "(lambda w: " + pyRecurrence + "(a, w), (b,), (c,))", func(a, b, c T) (T, T) {
		return JVP(func(w T) T { return recurrence(a, w) }, b, c)
	}, "4x3 3x3 3x3"},

	{pyCheckpoint + "(lambda x: (x @ b).softmax(1) @ c + x, a.sin())", func(a, b, c T) T {
		return Checkpoint(func(x T) T { return x.MatMul(b).Softmax(1).MatMul(c).Add(x) }, a.Sin())
	}, "2x3:f64 3x4:f64 4x3:f64; 2x3:const 3x4 4x3:const"},
	{pyCheckpoint + "(lambda x: " + pyCheckpoint + "(lambda y: (y @ b).tanh() * x, x.exp()).sigmoid(), a)", func(a, b T) T {
		return Checkpoint(func(x T) T { return Checkpoint(func(y T) T { return y.MatMul(b).Tanh().Mul(x) }, x.Exp()).Sigmoid() }, a)
	}, "2x3:f64 3x3:f64"},
	{pyCheckpoint + "(lambda x: " + pyRecurrence + "(x, b), a)", func(a, b T) T { return Checkpoint(func(x T) T { return recurrence(x, b) }, a) },
		"4x3:f64 3x3:f64"},
	{pyCheckpoint + "(" + pyVmap + "(lambda x: (x @ b).softmax(0)), a)", func(a, b T) T {
		return Checkpoint(func(xs T) T { return vmap1(func(x T) T { return x.MatMul(b).Softmax(0) }, xs) }, a)
	}, "2x3:f64 3x4:f64"},
	// torch.func refuses checkpoints, which change no value.
	{pyVmap + "(lambda x: (x @ b.sin()).softmax(0))(a)", func(a, b T) T {
		return vmap1(func(x T) T { return Checkpoint(func(x T) T { return x.MatMul(b.Sin()).Softmax(0) }, x) }, a)
	}, "2x3:f64 3x4:f64"},
	{pyVmap + "(lambda x: " + pyGrad + "(lambda w: " + pyRecurrence + "(x.cos(), w).sin().sum())(b))(a)", func(a, b T) T {
		return vmap1(func(x T) T {
			return Gradient(Checkpoint(func(x T) T { return recurrence(x.Cos(), b) }, x).Sin().Sum(), b)[0]
		}, a)
	}, "2x4x3 3x3"},
	{pyVmap + "(lambda v: torch.func.vjp(lambda x: (x @ b).tanh().sigmoid(), a)[1](v)[0])(c)", func(a, b, c T) T {
		y := Checkpoint(func(x T) T { return x.MatMul(b).Tanh().Sigmoid() }, a)
		return vmap1(func(v T) T { return VJP(y, v, a)[0] }, c)
	}, "3:f64 3x4:f64 5x4:f64"},
	{pyJVP + "(" + pyGrad + "(lambda x: (x @ c).sigmoid().sum()), (a,), (b,))", func(a, b, c T) (T, T) {
		return JVP(gradOf(func(x T) T { return Checkpoint(func(x T) T { return x.MatMul(c).Sigmoid() }, x).Sum() }), a, b)
	}, "3:f64 3:f64 3x4:f64"},
}

// These are a CPU's answers.
var autocastRows = []row{
	{pyBFloat16 + "(lambda: (F.pad(a, (1, 1), 'reflect'), F.pad(a, (1, 1)), a.prod(), torch.linalg.cholesky(a @ a.T + torch.eye(2))))()", func(a T) []T {
		return mixed(BFloat16, func() []T {
			return []T{a.Pad([]int{1, 1}, Reflect()), a.Pad([]int{1, 1}), a.Prod(), gram(a).Cholesky()}
		})
	}, "2x3:unit:bf16"},
	{pyBFloat16 + "(lambda: (F.linear(a, b, c), (a @ b.T).relu() + a.sum(), (a @ b.T).softmax(1), a.exp()))()", func(a, b, c T) []T {
		return mixed(BFloat16, func() []T {
			return []T{a.Linear(b, c), a.MatMul(b.T()).ReLU().Add(a.Sum()), a.MatMul(b.T()).Softmax(1), a.Exp()}
		})
	}, "2x3:unit 4x3:unit 4; 2x3:f64 4x3:f64 4:f64"},
	{pyFloat16 + "(lambda: (F.cross_entropy(a @ b, c), F.mse_loss(a @ b, (a @ b).sin())))()", func(a, b, c T) []T {
		return mixed(Float16, func() []T { return []T{a.MatMul(b).CrossEntropy(c), a.MatMul(b).MSELoss(a.MatMul(b).Sin())} })
	}, "2x3:unit:f16 3x4:unit 2:i64:0..3"},
	{pyBFloat16 + "(lambda: (F.conv2d(a, b), F.conv_transpose2d(a, b), attention(a, a, a, is_causal=True)))()", func(a, b T) []T {
		return mixed(BFloat16, func() []T { return []T{a.Conv2d(b, nil), a.ConvTranspose2d(b, nil), Attention(a, a, a, Causal())} })
	}, "1x2x4x4:unit 2x2x3x3:unit"},
	{pyFloat16 + "(lambda: [torch.einsum(s, a, a) for s in ('ij,kj', 'ij,ij->ij')] + [torch.einsum('ij->j', a)])()", func(a T) []T {
		return mixed(Float16, func() []T { return []T{Einsum("ij,kj", a, a), Einsum("ij,ij->ij", a, a), Einsum("ij->j", a)} })
	}, "2x3:unit"},
	{pyBFloat16 + "(lambda: (torch.autocast('cpu', enabled=False)(lambda: a @ b)(), " + pyFloat16 + "(lambda: (a * 1) @ (b * 1))(), a @ b))()", func(a, b T) []T {
		product := func() T { return a.MatMul(b) }
		return mixed(BFloat16, func() []T { return []T{mixed(Float32, product), mixed(Float16, product), product()} })
	}, "2x3:unit 3x4:unit"},
	{pyFloat16 + "(lambda: (" + pyCheckpoint + "(lambda x: (x @ b).tanh() @ b.T, a), " + pyVmap + "(lambda x: x @ b)(a), *" +
		pyJVP + "(lambda x: x @ b, (a,), (a,))))()", func(a, b T) []T {
		return mixed(Float16, func() []T {
			times := func(x T) T { return x.MatMul(b) }
			y, dy := JVP(times, a, a)
			return []T{Checkpoint(func(x T) T { return times(x).Tanh().MatMul(b.T()) }, a), vmap1(times, a), y, dy}
		})
	}, "2x3:unit 3x4:unit"},
}

const transformAnswersFile = "testdata/transforms.json.gz"

// To record PyTorch's answers again:
//
//	go test ./tensor -run TestTransformsAsInPyTorch -record python3
func TestTransformsAsInPyTorch(t *testing.T) {
	rows := slices.Concat(transformRows, autocastRows)
	if *recordWith != "" {
		var questions []question
		for _, r := range rows {
			questions = append(questions, r.questions()...)
		}
		record(t, transformAnswersFile, questions)
	}
	answers := loadAnswers(t, transformAnswersFile)
	for i := range rows {
		checkRows(t, rows[i:i+1], answers)
	}
}

func TestTransformsOnShards(t *testing.T) {
	answers := loadAnswers(t, transformAnswersFile)
	devices.Use(t, pair)
	for rows := range slices.Chunk(transformRows, min(*transformEvery, 3)) {
		checkRows(t, rows[:1], answers)
	}
}

func TestTransformsOnGPUs(t *testing.T) {
	answers := loadAnswers(t, transformAnswersFile)
	devices.EachGPU(t, func(t *testing.T) {
		for _, i := range devices.Sample(1, len(transformRows)) {
			checkRows(t, transformRows[i:i+1], answers)
		}
	})
}
