// Package nativetest serves the tests of the machine-code back ends.
package nativetest

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// gatherSize matches what versions of LLVM print as either the size of an element or that of the result.
var gatherSize = regexp.MustCompile(`^(vgather.*) \w+ ptr`)

// CheckListing checks that LLVM reads each line's bytes as the line says, and that the lines leave out no bytes. arch is amd64 or arm64.
func CheckListing(t *testing.T, arch string, code []byte, lines []native.Line) {
	t.Helper()
	if _, err := exec.LookPath("llvm-mc"); err != nil {
		testenv.Missing(t, "there is no llvm-mc")
	}
	var input []byte
	for _, b := range code[lines[0].Start:] {
		input = fmt.Appendf(input, "%#x\n", b)
	}
	flags := map[string][]string{"amd64": {"-triple=x86_64", "-output-asm-variant=1"}, "arm64": {"-triple=aarch64", "-mattr=+dotprod"}}[arch]
	command := exec.Command("llvm-mc", append(flags, "-disassemble")...)
	command.Stdin = strings.NewReader(string(input))
	output, err := command.Output()
	if err != nil {
		t.Fatalf("llvm-mc: %v", err)
	}
	var read []string
	for line := range strings.Lines(string(output)) {
		line, _, _ = strings.Cut(line, map[string]string{"amd64": "#", "arm64": "//"}[arch])
		if line = strings.Join(strings.Fields(strings.NewReplacer("{evex}", "", "{vex}", "").Replace(line)), " "); line != "" && line[0] != '.' {
			read = append(read, line)
		}
	}
	for i, line := range lines[:min(len(lines), len(read))] {
		if gatherSize.ReplaceAllString(read[i], "$1") != gatherSize.ReplaceAllString(line.Text, "$1") {
			t.Fatalf("% x is %q, not %q", code[line.Start:line.End], read[i], line.Text)
		}
	}
	if len(read) != len(lines) {
		t.Fatalf("the code has %d instructions, and its listing %d", len(read), len(lines))
	}
}
