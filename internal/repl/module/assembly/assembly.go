// Package assembly runs the functions that a package has written in Go's assembly. Numeric libraries add up in another
// order there than in their plain Go, so only with these do they give the bits of a compiled program.
//
// The assembler prints the machine code of each function. That can be run as it is if it calls nothing, and refers only to constants.
package assembly

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel/cpu"
)

const (
	maxRecord = 1024 // bytes of arguments and results, which is the frame of call
	maxLocals = 512  // bytes, which Go keeps free below any frame
	alignment = 64
)

// A Routine runs a function. record has its arguments and then, from the offset results on, room for those.
type Routine = func(record unsafe.Pointer, results, size uintptr)

// Load returns by name the functions that can run, of those in what `go tool asm -S` printed, and whether that is all of them.
func Load(printed string) (routines map[string]Routine, whole bool) {
	symbols := parse(printed)
	image, starts, whole := link(symbols)
	if len(starts) == 0 {
		return nil, false
	}
	pages, err := cpu.MapCode(image)
	if err != nil {
		return nil, false
	}
	routines = map[string]Routine{}
	for name, start := range starts {
		code := unsafe.Pointer(&pages[start])
		routines[name] = func(record unsafe.Pointer, results, size uintptr) {
			if size > maxRecord {
				panic("the arguments of " + name + " are too large, which is not supported")
			}
			call(code, record, results, size)
		}
	}
	return routines, whole
}

// link lays out the symbols, and returns where each function that can run starts.
func link(symbols []symbol) (image []byte, starts map[string]int, whole bool) {
	offsets := make([]int, len(symbols))
	for i, s := range symbols {
		image = append(image, make([]byte, -len(image)&(alignment-1))...)
		offsets[i], image = len(image), append(image, s.bytes...)
	}
	starts, whole = map[string]int{}, true
	for i, s := range symbols {
		if s.kind != "STEXT" {
			continue
		}
		runs := !s.damaged && s.locals <= maxLocals && len(s.bytes) > 0
		for _, r := range s.references {
			target := find(symbols, r.target, i)
			if runs = runs && r.kind == "R_PCREL" && r.size == 4 && r.offset+4 <= len(s.bytes) && target >= 0; runs {
				at := offsets[i] + r.offset
				binary.LittleEndian.PutUint32(image[at:], uint32(offsets[target]+r.addend-(at+4)))
			}
		}
		if whole = whole && runs; runs {
			starts[s.name[strings.LastIndexByte(s.name, '.')+1:]] = offsets[i]
		}
	}
	return image, starts, whole
}

// find returns the index of a constant, or -1. Each file may have its own of a name, and prints it after its functions.
func find(symbols []symbol, name string, user int) int {
	named := func(s symbol) bool { return s.name == name }
	i := slices.IndexFunc(symbols[user:], named) + user
	if i < user {
		i = slices.IndexFunc(symbols, named)
	}
	if i < 0 || symbols[i].kind != "SRODATA" || symbols[i].damaged || symbols[i].references != nil {
		return -1
	}
	return i
}
