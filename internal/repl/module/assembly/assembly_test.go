package assembly

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"
)

// Both files have a constant of one name, and the second also has what cannot run.
var sources = []string{`
DATA step<>+8(SB)/8, $100
GLOBL step<>(SB), 8, $24
TEXT ·Add(SB), 4, $16-24
	MOVQ a+0(FP), AX
	ADDQ b+8(FP), AX
	ADDQ step<>+8(SB), AX
	ADDQ step<>+16(SB), AX
	MOVQ $-1, a+0(FP)
	MOVQ AX, sum+16(FP)
	RET
`, `
DATA step<>+0(SB)/8, $7
GLOBL step<>(SB), 8, $8
GLOBL counter<>(SB), 16, $8
TEXT ·Step(SB), 4, $0-8
	MOVQ step<>(SB), AX
	MOVQ AX, step+0(FP)
	RET
TEXT ·Count(SB), 4, $0-0
	INCQ counter<>(SB)
	RET
TEXT ·Call(SB), 4, $0-0
	CALL ·Count(SB)
	RET
TEXT ·Read(SB), 4, $0-0
	MOVQ ·variable(SB), AX
	RET
`}

func assemble(t testing.TB) (printed string) {
	dir := t.TempDir()
	for _, source := range sources {
		if err := os.WriteFile(filepath.Join(dir, "a.s"), []byte(source), 0o644); err != nil {
			t.Fatal(err)
		}
		command := exec.Command("go", "tool", "asm", "-S", "-p", "example.com/p", "-o", filepath.Join(dir, "a.o"), filepath.Join(dir, "a.s"))
		command.Env = append(os.Environ(), "GOARCH=amd64")
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		printed += string(output)
	}
	return printed
}

func TestOnlyWhatNeedsNoLinkerRuns(t *testing.T) {
	routines, whole := Load(assemble(t))
	if names := slices.Sorted(maps.Keys(routines)); whole || !slices.Equal(names, []string{"Add", "Step"}) {
		t.Fatalf("loaded %v, and whole is %v", names, whole)
	}
	if !Runs {
		t.Skip("this processor runs no assembly")
	}
	add, step := [3]int{1, 20}, 0
	routines["Add"](unsafe.Pointer(&add), 16, 24)
	routines["Step"](unsafe.Pointer(&step), 0, 8)
	if add != [3]int{1, 20, 121} || step != 7 {
		t.Errorf("the records are %v and %v", add, step)
	}
}

func FuzzListing(f *testing.F) {
	f.Add(assemble(f))
	f.Fuzz(func(t *testing.T, printed string) {
		image, starts, _ := link(parse(printed))
		for name, start := range starts {
			if start%alignment != 0 || start >= len(image) {
				t.Errorf("%s starts at %d of %d", name, start, len(image))
			}
		}
	})
}
