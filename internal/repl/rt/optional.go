package rt

import (
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand"
	"reflect"
	"strings"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Compiled code may ask a value for more methods than those of the interface that it came in, and a proxy has
// only those. The usual ones are added here. The rest are refused at a call of a package that asks for them.

// withOptional returns the proxy of b, with the further methods that b has and that its interface is often asked for.
func withOptional(proxy any, b Box, iface reflect.Type) any {
	switch t := b.Type; iface {
	case reflect.TypeFor[io.Reader]():
		r := reader{proxy.(io.Reader), b}
		switch writes, closes := has[func(io.Writer) (int64, error)](t, "WriteTo"), has[func() error](t, "Close"); {
		case writes && closes:
			return writerToCloser{writerTo{r}}
		case writes:
			return writerTo{r}
		case closes:
			return readCloser{r}
		}
	case reflect.TypeFor[io.Writer]():
		w := writer{proxy.(io.Writer), b}
		switch reads, text := has[func(io.Reader) (int64, error)](t, "ReadFrom"), has[func(string) (int, error)](t, "WriteString"); {
		case reads && text:
			return readerFromStringWriter{readerFrom{w}}
		case reads:
			return readerFrom{w}
		case text:
			return stringWriter{w}
		}
	case reflect.TypeFor[flag.Value]():
		if has[func() bool](t, "IsBoolFlag") {
			return boolFlag{proxy.(flag.Value), b}
		}
	case reflect.TypeFor[fs.File]():
		if has[func(int) ([]fs.DirEntry, error)](t, "ReadDir") {
			return directory{proxy.(fs.File), b}
		}
	case reflect.TypeFor[rand.Source]():
		if has[func() uint64](t, "Uint64") {
			return source64{proxy.(rand.Source), b}
		}
	}
	return proxy
}

type (
	reader struct {
		io.Reader
		Box
	}
	writerTo       struct{ reader }
	readCloser     struct{ reader }
	writerToCloser struct{ writerTo }

	writer struct {
		io.Writer
		Box
	}
	readerFrom             struct{ writer }
	stringWriter           struct{ writer }
	readerFromStringWriter struct{ readerFrom }

	boolFlag struct {
		flag.Value
		Box
	}
	directory struct {
		fs.File
		Box
	}
	source64 struct {
		rand.Source
		Box
	}
	logValuer struct{ Box }
	layer     struct{ Box }
)

func (r writerTo) WriteTo(w io.Writer) (int64, error)    { return call2[int64](r.Box, "WriteTo", &w) }
func (r readCloser) Close() error                        { return call1[error](r.Box, "Close") }
func (r writerToCloser) Close() error                    { return call1[error](r.Box, "Close") }
func (w readerFrom) ReadFrom(r io.Reader) (int64, error) { return call2[int64](w.Box, "ReadFrom", &r) }
func (w stringWriter) WriteString(s string) (int, error) { return call2[int](w.Box, "WriteString", &s) }
func (f boolFlag) IsBoolFlag() bool                      { return call1[bool](f.Box, "IsBoolFlag") }
func (s source64) Uint64() uint64                        { return call1[uint64](s.Box, "Uint64") }
func (v logValuer) LogValue() slog.Value                 { return call1[slog.Value](v.Box, "LogValue") }

func (w readerFromStringWriter) WriteString(s string) (int, error) {
	return stringWriter{w.writer}.WriteString(s)
}

func (d directory) ReadDir(n int) ([]fs.DirEntry, error) {
	return call2[[]fs.DirEntry](d.Box, "ReadDir", &n)
}

func (l layer) Forward(x *tensor.Tensor) (y *tensor.Tensor) {
	Call(l.Box, "Forward", []any{&x}, &y)
	return y
}

// prepareModel leaves the first argument its type, for a function that keeps a copy of it, and lets that find it to be an nn.Layer.
func prepareModel(args []reflect.Value) {
	if b, ok := AsBox(args[0].Interface()); ok && has[func(*tensor.Tensor) *tensor.Tensor](b.Type, "Forward") {
		args[0] = reflect.ValueOf(layer{b})
	}
}

func call1[R any](b Box, name string) (result R) {
	Call(b, name, nil, &result)
	return result
}

func call2[R any](b Box, name string, arg any) (result R, err error) {
	Call(b, name, []any{arg}, &result, &err)
	return result, err
}

// sought returns the methods that the function would use if a value had them, and without which it does something else.
func (c Crossing) sought() []string {
	switch c.Package {
	case "fmt":
		if !c.keepsBoxes() {
			return []string{"Scan", "UnreadRune"}
		}
	case "log/slog":
		return []string{"LogValue", "MarshalText"}
	case "io/fs":
		return []string{"Glob", "ReadDir", "ReadFile", "ReadLink", "Stat", "Sub"}
	case "compress/bzip2", "compress/flate", "compress/gzip", "compress/zlib":
		if strings.HasPrefix(c.Func, "NewReader") || c.Func == "Reset" {
			return []string{"ReadByte"}
		}
	case "image/png", "image/gif":
		return []string{"ColorIndexAt"}
	}
	return nil
}

// refuseUnseen makes a call fail if the function would miss a method of an argument.
func (c Crossing) refuseUnseen(call Op) Op {
	sought := c.sought()
	if sought == nil {
		return call
	}
	check := func(v any) {
		b, boxed := AsBox(v)
		for _, name := range sought {
			if boxed && b.Type.Method(name) != nil && !reflect.ValueOf(v).MethodByName(name).IsValid() {
				refuse(fmt.Errorf("passing %s, which has a method %s, to package %s is not supported", b.Type.Name, name, c.Package))
			}
		}
	}
	return func(args []reflect.Value) []reflect.Value {
		for _, arg := range args {
			if list, ok := arg.Interface().([]any); ok {
				for _, v := range list {
					check(v)
				}
			} else {
				check(arg.Interface())
			}
		}
		return call(args)
	}
}
