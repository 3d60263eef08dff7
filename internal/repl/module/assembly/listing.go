package assembly

import (
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
)

// A symbol is a function or a piece of data.
type symbol struct {
	name, kind string
	locals     int
	bytes      []byte
	references []reference
	damaged    bool // something about it was not understood
}

// A reference is a place in a symbol that the linker fills in.
type reference struct {
	offset, size, addend int
	kind, target         string
}

// maxSymbol bounds the bytes of a symbol.
const maxSymbol = 1 << 24

// A symbol is printed as a heading, its instructions, its bytes and its references:
//
//	pkg.Sum STEXT nosplit size=244 args=0x20 locals=0x0
//		0x0000 00000 (sum.s:20)	MOVQ	x_base+8(FP), SI
//		0x0000 48 8b 74 24 08 48 8b 4c 24 10 48 31 c0 66 0f ef  H.t$.H.L$.H1.f..
//		rel 12+4 t=R_PCREL ones+8
var (
	headingLine   = regexp.MustCompile(`^(\S+) (S[A-Z]+) .*\bsize=(\d+)(?:.* locals=(0x[0-9a-f]+))?`)
	bytesLine     = regexp.MustCompile(`^\t(0x[0-9a-f]+)((?: [0-9a-f]{2}){1,16})  `)
	referenceLine = regexp.MustCompile(`^\trel (\d+)\+(\d+) t=(\w+) (.*)\+(-?\d+)$`)
)

func parse(printed string) (symbols []symbol) {
	s, size := new(symbol), 0
	number := func(text string) int {
		n, err := strconv.ParseInt(text, 0, 32)
		s.damaged = s.damaged || err != nil && text != ""
		return int(n)
	}
	finish := func() {
		if s.damaged = s.damaged || size > maxSymbol || len(s.bytes) > size || s.kind == "STEXT" && len(s.bytes) < size; !s.damaged {
			s.bytes = append(s.bytes, make([]byte, size-len(s.bytes))...) // zeros at the end of data are not printed
		}
		symbols = append(symbols, *s)
	}
	for line := range strings.Lines(printed) {
		line = strings.TrimRight(line, "\r\n")
		if m := headingLine.FindStringSubmatch(line); m != nil {
			finish()
			s = &symbol{name: m[1], kind: m[2]}
			size, s.locals = number(m[3]), number(m[4])
		} else if m := bytesLine.FindStringSubmatch(line); m != nil {
			row, _ := hex.DecodeString(strings.ReplaceAll(m[2], " ", "")) // the pattern has checked it
			follows := number(m[1]) == len(s.bytes)
			s.bytes, s.damaged = append(s.bytes, row...), s.damaged || !follows
		} else if m := referenceLine.FindStringSubmatch(line); m != nil {
			s.references = append(s.references, reference{number(m[1]), number(m[2]), number(m[5]), m[3], m[4]})
		} else if strings.HasPrefix(line, "\trel ") {
			s.damaged = true
		}
	}
	finish()
	return symbols[1:]
}
