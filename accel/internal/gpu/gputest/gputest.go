// Package gputest holds what the tests of host code on a stand-in library share.
package gputest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Watch sees into a stand-in.
type Watch struct {
	Calls    func(name string) int32 `c:"standin_calls"`     // counts the calls of a function so far
	OwnCalls func(name string) int32 `c:"standin_own_calls"` // counts those of the calling thread
	Fail     func(name string)       `c:"standin_fail"`      // makes that one function fail from now on
}

// NewWatch returns the watch of the stand-in at path. It leaves nothing failing when the test ends.
func NewWatch(t *testing.T, path string) *Watch {
	t.Helper()
	library, err := gpu.Load(path)
	Must(t, err)
	w := new(Watch)
	Must(t, library.Bind(w, ""))
	t.Cleanup(func() { w.Fail("") })
	return w
}

// Must ends the test if there is an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Install copies a library to a path under a folder, and returns where it is.
func Install(t *testing.T, library, folder, path string) string {
	t.Helper()
	path = filepath.Join(folder, path)
	data, err := os.ReadFile(library)
	Must(t, cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o755)))
	return path
}

// Unset empties variables of the environment until the test ends.
func Unset(t *testing.T, names ...string) {
	for _, name := range names {
		t.Setenv(name, "")
	}
}

// Increment returns a kernel that stores a word plus one: its parameters are the result and the word.
func Increment(name string) *ir.Kernel {
	b := ir.NewBuilder(name, ir.Target{})
	to, from := b.Declare(ir.Buffer{Elem: ir.U32, Size: 1, Written: true}), b.Declare(ir.Buffer{Elem: ir.U32, Size: 1})
	b.Tasks(1, 1, func(task *ir.Instr) {
		b.Store(ir.Address{Buffer: to, Index: task}, b.Do(ir.Add, b.Load(ir.Address{Buffer: from, Index: task}), b.Int(ir.U32, 1)))
	})
	return b.Finish(1)
}

// Put writes a word all over a span.
func Put(d accel.Device, s accel.Span, word int) error {
	return d.Write(s, func(data []byte) error {
		copy(data, repeat(word, len(data)))
		return nil
	})
}

// Expect returns an error unless a span has a word all over it.
func Expect(d accel.Device, s accel.Span, word int) error {
	return d.Read(s, func(data []byte) error {
		if !bytes.Equal(data, repeat(word, s.Size)) {
			return fmt.Errorf("%d bytes at %d start with %.4x, and are not all the word %d", s.Size, s.Offset, data, word)
		}
		return nil
	})
}

func repeat(word, size int) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint32(nil, uint32(word)), size/4)
}

// Exercise uses every method of a device but Target, and returns the first error or wrong result.
// The host runs far ahead of the device, and frees memory that work is still to use.
func Exercise(d accel.Device) error {
	const count = 40
	codes, err := d.Compile([]*ir.Kernel{Increment("increment")})
	if err != nil {
		return err
	}
	kept, err := d.Alloc(64 * count)
	if err != nil {
		return err
	}
	scratch, err := d.Alloc(64 * 3)
	if err != nil {
		return err
	}
	word := func(b accel.Block, i int) accel.Span { return accel.Span{Block: b, Offset: 64 * i, Size: 4} }
	twice := func(i int) []accel.Launch {
		return []accel.Launch{
			{Code: codes[0], Args: []accel.Span{word(scratch, 1), word(scratch, 0)}},
			{Code: codes[0], Args: []accel.Span{word(kept, i), word(scratch, 1)}},
		}
	}
	runs, free := []func([]accel.Launch) error{d.Run}, func() {}
	if recorder, ok := d.(accel.Recorder); ok {
		recording, err := recorder.Record(twice(0))
		if err != nil {
			return err
		}
		runs, free = []func([]accel.Launch) error{recording.Run, d.Run}, recording.Free
	}
	for i := range count {
		err = cmp.Or(err, Put(d, word(scratch, 2), 10*i), d.Copy(word(scratch, 0), word(scratch, 2)), runs[i%len(runs)](twice(i)))
	}
	free()
	took, timing := d.(accel.Timer).Time(twice(0)[0])
	if err = cmp.Or(err, timing, d.Run(twice(0)[:1])); err == nil && (took < time.Millisecond || took > time.Minute) {
		err = fmt.Errorf("a launch took %v, but a stand-in's clock gives each piece of work a millisecond", took)
	}
	d.Free(scratch)
	for i := range count {
		err = cmp.Or(err, Expect(d, word(kept, i), 10*i+2))
	}
	d.Free(kept)
	return cmp.Or(err, d.Wait())
}
