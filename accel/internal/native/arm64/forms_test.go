package arm64

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/nativetest"
)

func TestEveryFormAgreesWithLLVM(t *testing.T) {
	r, e := rand.New(rand.NewPCG(1, 1)), encoder{&native.Assembly{Listing: true}, forms()}
	for _, key := range slices.Sorted(maps.Keys(forms().named)) {
		f := forms().named[key]
		for i := range 40 {
			var regs []native.Reg
			for _, number := range r.Perm(31)[:4] { // only their numbers count
				regs = append(regs, general(number))
			}
			wide := i % 2
			imm := 1 + r.Int64N(32<<wide-1)
			switch {
			case strings.Contains(f.text, "[@]"):
				imm %= 4 >> wide
			case key == "ext v":
				imm %= 16
			case strings.HasPrefix(key, "add") && key != "add shifted", strings.HasPrefix(key, "sub"), key == "cmp imm":
				imm = 1 + r.Int64N(maxImmediate)
			}
			if f.memory > 0 {
				e.access(f, regs[0], regs[1], []int{0, 1, 16, -1, -256, -257, 255, 257, 4080, 4097, 65520, 65536, 1<<23 - 4, -1 << 23}[i%14])
			} else if f.opcodes[wide] != 0 {
				e.put(f, wide, imm, regs...)
			}
		}
	}
	nativetest.CheckListing(t, "arm64", e.Code, e.Lines)
}
