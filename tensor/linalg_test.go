package tensor

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

// The rows of the ops that run on the host. To record PyTorch's answers again:
//
//	go test ./tensor -run 'TestHostOps$' -record python3
const hostAnswersFile = "testdata/host.json.gz"

// Random matrices are made well conditioned, the same way on both sides.
const (
	shiftedA  = "(a + 12 * torch.eye(a.shape[-1]).flip(0))" // which needs pivots
	diagonalA = "(a + 12 * torch.eye(a.shape[-1]))"
	definiteA = "(a @ a.mT + 12 * torch.eye(a.shape[-1]))"

	squareCases  = "3x3:f64; 1x1:f64; 0x0; 0x3x3; 2x1x5x5; 11x11:f64; 13x13:view"
	systemCases  = "3x3:f64 3x2:f64; 1x1 1x1; 0x0 0x2; 3x3 3x0; 0x3x3 3x1; 2x1x3x3:f64 4x3x2:f64; 5x5 2x5x3; 19x19:f64 19x3:f64; 13x13:view 13x53; 3x3 4x2; 2x3x3 4x3x1"
	signalCases  = "1:f64; 2:f64; 3x7:f64; 0x4:const; 12; 2x64; 29:f64; 2x100:view; 97; 2x0"
	complexCases = "1:f64 1:f64; 2x6:f64 2x6:f64; 3x5 3x5; 31:f64 31:f64; 128 128; 2x47 2x47:view; 3 4"
	ctcCases     = "9x3x5:f64 3x4:i64:1..4 3:i64:=9,7,8 3:i64:=4,0,2; 7x2x3 5:i32:1..2 2:i32:=7,6 2:i32:=3,2; 6x4:f64 2:i64:1..3 -:i64:=5 -:i64:=2; " +
		"1x1x2 1x1:i64:=1 1:i64:=1 1:i64:=1; 4x2x3 2x0:i64 2:i64:=4,0 2:i64:=0,0; 3x2x3 2x3:i64:=1,1,2,1,2,1 2:i64:=3,3 2:i64:=3,3; " +
		"3x1x3 1x1:i64:=1 1:i64:=4 1:i64:=1; 3x1x3 1x1:i64:=1 1:i64:=3 1:i64:=2; 3x2x3 3:i64:1..2 2:i64:=3,3 2:i64:=1,1"
)

func shifted(a T) T      { return a.Add(Eye(a.Dim(-1)).Flip(0).Mul(12)) }
func onDiagonal(a T) T   { return a.Add(Eye(a.Dim(-1)).Mul(12)) }
func madeDefinite(a T) T { return onDiagonal(a.MatMul(a.Transpose(-1, -2))) }

func triangular(opts ...Option) func(a, b T) T {
	return func(a, b T) T { return onDiagonal(a).SolveTriangular(b, opts...) }
}

func stft(n int, opts ...Option) func(a T) (T, T) {
	return func(a T) (T, T) { return a.Div(4).STFT(n, opts...) }
}

func ctcLoss(opts ...Option) func(a, b, c, d T) T {
	return func(a, b, c, d T) T { return a.LogSoftmax(-1).CTCLoss(b, c, d, opts...) }
}

func parts(call string) string { return "(lambda z: (z.real, z.imag))(" + call + ")" }

var hostRows = []row{
	{"torch.linalg.cholesky(" + definiteA + ")", func(a T) T { return madeDefinite(a).Cholesky() }, squareCases + "; 19x19:f64"},
	{"torch.linalg.cholesky(a)", T.Cholesky, "2x2:f64:=4,99,2,5; 2x2:=1,2,2,1; 1x1:=0; 1x1:=NaN; 2x3; 3; 2x2:i64"},
	{"torch.linalg.solve(" + shiftedA + ", b)", func(a, b T) T { return shifted(a).Solve(b) }, systemCases + "; 3x3:f64 3:f64; 2x3x3 3; 2x3x3:f64 2x3:f64; 3x3x3 3x3"},
	{"torch.linalg.solve(a, b)", T.Solve, "2x2:=1,2,2,4 2; 2x2:=0,1,1,0 2; 2x3 2; 2x2 -"},
	{"torch.linalg.solve_triangular(" + diagonalA + ", b, upper=False)", triangular(), systemCases},
	{"torch.linalg.solve_triangular(" + diagonalA + ", b, upper=True)", triangular(Upper()), systemCases},
	{"torch.linalg.solve_triangular(" + diagonalA + ", b, upper=False, unitriangular=True)", triangular(UnitTriangular()), "4x4:f64 4x2:f64; 1x1 1x1"},
	{"torch.linalg.solve_triangular(" + diagonalA + ", b, upper=True, unitriangular=True)", triangular(Upper(), UnitTriangular()), "2x4x4:f64 4x2:f64"},
	{"b.cholesky_solve(" + diagonalA + ".tril())", func(a, b T) T { return b.CholeskySolve(onDiagonal(a)) }, "3x3:f64 3x2:f64; 2x1x11x11 3x11x1"},
	{"tuple(torch.linalg.lu_factor(" + shiftedA + ".roll(1, -1)))", func(a T) (T, T) { return shifted(a).Roll(1, -1).LUFactor() }, squareCases},
	{"[torch.linalg.lu_solve(*torch.linalg.lu_factor(" + shiftedA + ".roll(1, -1)), b, adjoint=x) for x in (False, True)]", func(a, b T) (T, T) {
		lu, pivots := shifted(a).Roll(1, -1).LUFactor()
		return lu.LUSolve(pivots, b), lu.LUSolve(pivots, b, Adjoint())
	}, "5x5:f64 5x2:f64; 2x1x3x3:f64 4x3x2:f64; 0x0 0x2; 2x11x11 11x1"},
	{"torch.linalg.lu_solve(a, b, c)", func(a, b, c T) T { return a.LUSolve(b, c) }, "2x2 2:i32:=3,2 2x1; 2x2 3:i32:1..2 2x1"},
	{"torch.linalg.inv(" + shiftedA + ")", func(a T) T { return shifted(a).Inverse() }, squareCases},
	{"torch.linalg.inv(a)", T.Inverse, "2x2:=1,2,2,4; 2x3"},
	{"torch.linalg.det(" + shiftedA + " / 12)", func(a T) T { return shifted(a).Div(12).Det() }, squareCases},
	{"tuple(torch.linalg.slogdet(" + shiftedA + "))", func(a T) (T, T) { return shifted(a).SlogDet() }, squareCases},
	{"(a.det(), *a.slogdet(), a.logdet())", func(a T) []T {
		sign, logAbs := a.SlogDet()
		return []T{a.Det(), sign, logAbs, a.LogDet()}
	}, "2x2:const:=1,2,2,4; 2x2:const:=0,1,1,0; 2x2:const:=1e30,0,0,1e30; 2x3"},
	{definiteA + ".logdet()", func(a T) T { return madeDefinite(a).LogDet() }, "2x3x3:f64"},
	{"(lambda w, v: (w, v.square(), v * v[..., :1, :]))(*torch.linalg.eigh(a))", func(a T) []T {
		w, v := a.Eigh()
		return []T{w, v.Square(), v.Mul(wrap(v.peek().Slice(v.Rank()-2, 0, min(v.Dim(-1), 1), 1)))}
	}, "3x3:f64; 1x1:f64; 0x0:const; 0x3x3; 2x1x5x5:f64; 7x7:f64:view; 2x2; 2x3"},

	{parts("torch.fft.rfft(a / 8) if len(a) else torch.zeros(0, 3, dtype=torch.cfloat)"), func(a T) (T, T) { return a.Div(8).RFFT(-1) }, signalCases},
	{parts("torch.fft.rfft(real(a), dim=0)"), func(a T) (T, T) { return a.RFFT(0) }, "6x3:f64; 5x1x2; 4:i64"},
	{parts("torch.fft.fft(a)"), func(a T) (T, T) { return a.FFT(nil, -1) }, "2x5:f64"},
	{parts("torch.fft.fft(torch.complex(a, b) / 8, dim=0)"), func(a, b T) (T, T) { return a.Div(8).FFT(b.Div(8), 0) }, complexCases},
	{parts("torch.fft.ifft(torch.complex(a, b))"), func(a, b T) (T, T) { return a.IFFT(b, -1) }, complexCases},
	{"[torch.fft.irfft(torch.complex(a, b), n, 0) for n in (1, 2, 7, 8, 13)]", func(a, b T) (xs []T) {
		for _, n := range []int{1, 2, 7, 8, 13} {
			xs = append(xs, a.IRFFT(b, 0, n))
		}
		return xs
	}, "5:f64 5:f64; 4x2 4x2; 1 1"},
	{parts("torch.stft(a / 4, 8, return_complex=True)"), stft(8), "21:f64; 2x16; 5; 4"},
	{parts("torch.stft(a / 4, 7, 3, center=False, normalized=True, return_complex=True)"), stft(7, HopLength(3), NoCenter(), Normalized()), "2x20:f64; 7; 6"},
	{parts("torch.stft(a / 4, 6, 4, pad_mode='constant', return_complex=True)"), stft(6, HopLength(4), Fill(0)), "2; 2x9"},
	{parts("torch.stft(a, 10, 3, len(b), b, return_complex=True)"), func(a, b T) (T, T) { return a.STFT(10, HopLength(3), Window(b)) }, "2x17:f64 10:f64; 17:f64 7:f64; 17 11"},
	{"torch.istft(torch.complex(a, b), 8)", func(a, b T) T { return a.ISTFT(b, 8) }, "5x4:f64 5x4:f64; 2x5x3 2x5x3; 4x3 4x3"},
	{"[torch.istft(torch.complex(a, b), 7, 2, len(c), c, False, True, length=n) for n in (None, 5, 20)]", func(a, b, c T) []T {
		opts := []Option{HopLength(2), Window(c), NoCenter(), Normalized()}
		return []T{a.ISTFT(b, 7, opts...), a.ISTFT(b, 7, append(opts, Samples(5))...), a.ISTFT(b, 7, append(opts, Samples(20))...)}
	}, "4x3:f64 4x3:f64 7:f64:pos; 4x1 4x1 7:pos; 4x3 4x3 5:pos"},
	{"[torch.istft(torch.complex(a, b), 7, 2, len(c), c, length=n) for n in (None, 6)]", func(a, b, c T) (T, T) {
		return a.ISTFT(b, 7, HopLength(2), Window(c)), a.ISTFT(b, 7, HopLength(2), Window(c), Samples(6))
	}, "4x4:f64 4x4:f64 4:f64:pos"},
	{"[torch.hann_window(n) for n in (0, 1, 2, 7)]", func() []T { return []T{HannWindow(0), HannWindow(1), HannWindow(2), HannWindow(7)} }, ""},

	{"F.ctc_loss(a.log_softmax(-1), b, c, d)", ctcLoss(), ctcCases},
	{"F.ctc_loss(a.log_softmax(-1), b, c, d, reduction='none', zero_infinity=True)", ctcLoss(NoReduction(), ZeroInfinity()), ctcCases},
	{"F.ctc_loss(a.log_softmax(-1), b, c, d, 4, 'sum')", ctcLoss(Blank(4), SumReduction()), "9x2x5:f64 2x3:i64:0..3 2:i64:=9,7 2:i64:=3,2; 3x1x3 1x1:i64:=1 1:i64:=3 1:i64:=1"},
	// Paths that are far less likely than a float64 can say, and the gradient without a LogSoftmax.
	{"F.ctc_loss(a * 300, b, c, d) / 300", func(a, b, c, d T) T { return a.Mul(300).CTCLoss(b, c, d).Div(300) }, "31x2x4:f64:const 2x7:i64:1..3 2:i64:=31,29 2:i64:=7,5"},
	{"F.ctc_loss((a * 200).log_softmax(-1), b, c, d) / 200", func(a, b, c, d T) T { return ctcLoss()(a.Mul(200), b, c, d).Div(200) }, "31x2x4:f64 2x7:i64:1..3 2:i64:=31,29 2:i64:=7,5"},
	{"F.ctc_loss(a, b, c, d)", func(a, b, c, d T) T { return a.CTCLoss(b, c, d) }, "5x2x3:f64 2x2:i64:1..2 2:i64:=5,4 2:i64:=2,1"},
}

func TestHostOps(t *testing.T) {
	if *recordWith != "" {
		var questions []question
		for _, r := range hostRows {
			questions = append(questions, r.questions()...)
		}
		record(t, hostAnswersFile, questions)
	}
	answers := loadAnswers(t, hostAnswersFile)
	for rows := range slices.Chunk(hostRows, 8) {
		checkRows(t, rows, answers)
	}
}

func TestHostOpsOnGPUs(t *testing.T) {
	answers := loadAnswers(t, hostAnswersFile)
	devices.EachGPU(t, func(t *testing.T) {
		rows := hostRows
		if len(devices.Sample(1, len(rows))) == 1 { // an emulator gets just a failure and a success
			rows = []row{{"torch.linalg.solve(a, b)", T.Solve, "2x2:=1,2,2,4 2; 2x2:=0,1,1,0 2"}}
		}
		for r := range slices.Chunk(rows, 1) {
			checkRows(t, r, answers)
		}
	})
}
