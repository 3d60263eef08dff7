package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand"
	"net"
	"net/http"
	"os"
	"strings"
)

type counter struct {
	bytes.Buffer
	writes int
}

func (c *counter) Write(p []byte) (int, error) { c.writes++; return c.Buffer.Write(p) }

type source struct{ closed bool }

func (*source) Read([]byte) (int, error) { return 0, io.EOF }
func (s *source) Close() error           { s.closed = true; return nil }
func (*source) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write([]byte("by WriteTo\n"))
	return int64(n), err
}

type verbosity int

func (v *verbosity) String() string   { return "" }
func (v *verbosity) Set(string) error { *v++; return nil }
func (v *verbosity) IsBoolFlag() bool { return true }

type dice struct{}

func (dice) Int63() int64   { return 1 }
func (dice) Uint64() uint64 { return 2 }
func (dice) Seed(int64)     {}

type secret string

func (secret) LogValue() slog.Value { return slog.StringValue("hidden") }

type late struct{}

func (late) Error() string   { return "late" }
func (late) Timeout() bool   { return true }
func (late) Temporary() bool { return true }

func main() {
	c := new(counter)
	io.WriteString(c, "a")
	io.Copy(c, io.LimitReader(strings.NewReader("b"), 1))
	fmt.Fprint(c, "c")
	var w io.Writer = c
	fmt.Printf("%s %d %T %v\n", c.String(), c.writes, w, w == io.Writer(c))

	s := new(source)
	io.Copy(os.Stdout, s)
	request, _ := http.NewRequest("POST", "/", s)
	request.Body.Close()
	fmt.Println(s.closed)

	var v verbosity
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.Var(&v, "v", "")
	fmt.Println(flags.Parse([]string{"-v", "-v", "file"}), v, flags.Args())

	fmt.Println(rand.New(dice{}).Uint64())

	fmt.Println(slog.AnyValue(secret("password")).Resolve(), secret("shown"))

	var cause net.Error
	fmt.Println(os.IsTimeout(late{}), errors.As(fmt.Errorf("so: %w", late{}), &cause), cause)
}
