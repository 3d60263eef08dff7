package cpu_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/accel/internal/interp"
	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/amd64"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/arm64"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/nativetest"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

var kernels = flag.Uint64("kernels", 100, "how many random kernels to try on each instruction set")

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// arguments returns memory for a kernel's parameters: any bits, small numbers and extremes.
func arguments(k *ir.Kernel, seed uint64) (args [][]byte) {
	r := rand.New(rand.NewPCG(seed, 1))
	for _, p := range k.Params {
		var data []byte
		for range p.Size {
			number := []float64{r.NormFloat64() * 100, float64(r.IntN(9)-4) / 2}[r.IntN(2)]
			usual := map[ir.Kind]uint64{ir.F32: uint64(math.Float32bits(float32(number))), ir.F64: math.Float64bits(number)}[p.Elem]
			bits := []uint64{usual, usual, uint64(int64(number)), r.Uint64(), r.Uint64(), 1<<(8*p.Elem.Size()-1) - r.Uint64N(2)}[r.IntN(6)]
			data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+p.Elem.Size()]
		}
		args = append(args, data)
	}
	return args
}

// launch runs a kernel on a device, and changes args as it does.
func launch(d accel.Device, k *ir.Kernel, args [][]byte) {
	spans := make([]accel.Span, len(args))
	for i, arg := range args {
		spans[i] = accel.Span{Block: must(d.Alloc(len(arg))), Size: len(arg)}
		must(0, d.Write(spans[i], func(b []byte) error { copy(b, arg); return nil }))
	}
	must(0, d.Run([]accel.Launch{{Code: must(d.Compile([]*ir.Kernel{k}))[0], Args: spans}}))
	for i, arg := range args {
		must(0, d.Read(spans[i], func(b []byte) error { copy(arg, b); return nil }))
		d.Free(spans[i].Block)
	}
}

func checkKernel(t *testing.T, seed uint64, run func(*ir.Kernel, [][]byte)) {
	k := nativetest.RandomKernel(seed)
	must(0, k.Verify())
	got, want := arguments(k, seed), arguments(k, seed)
	interp.New(k).Run(want, 0, 1)
	run(k, got)
	for i, p := range k.Params {
		for j, size := 0, p.Elem.Size(); j < p.Size; j++ {
			if x, y := got[i][j*size:][:size], want[i][j*size:][:size]; !bytes.Equal(x, y) {
				t.Fatalf("seed %d: element %d of %v is % x, not % x, in %v", seed, j, p, x, y, k)
			}
		}
	}
}

func TestRandomKernelsAgreeWithTheInterpreter(t *testing.T) {
	devices.Use(t, "native")
	isas := []native.ISA{cpu.HostISA()}
	if isa, ok := isas[0].(amd64.ISA); ok && isa.AVX512 {
		isas = append(isas, amd64.ISA{Windows: isa.Windows}, amd64.ISA{AVX512: true, Windows: isa.Windows})
	}
	for _, isa := range isas {
		t.Run(fmt.Sprintf("%#v", isa), func(t *testing.T) {
			d := devices.Guard(cpu.OpenISA(isa))
			for seed := range *kernels {
				checkKernel(t, seed, func(k *ir.Kernel, args [][]byte) { launch(d, k, args) })
			}
		})
	}
}

func TestListingsAgreeWithLLVM(t *testing.T) {
	for isa, arch := range map[native.ISA]string{amd64.ISA{}: "amd64", amd64.ISA{AVX512: true, VNNI: true, Windows: true}: "amd64", arm64.ISA{DotProduct: true}: "arm64"} {
		var code []byte
		var lines []native.Line
		for seed := range *kernels / 10 {
			f := must(native.Compile(nativetest.RandomKernel(seed), isa))
			for _, line := range f.Lines() {
				line.Start, line.End = line.Start-f.Entry+len(code), line.End-f.Entry+len(code)
				lines = append(lines, line)
			}
			code = append(code, f.Code[f.Entry:]...)
		}
		nativetest.CheckListing(t, arch, code, lines)
	}
}
