package device

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A group is several devices under one name. It holds no memory and runs nothing: a buffer on it has
// a part on each member, and a plan has steps for each. Its target is that of the first.
type group struct {
	accel.Device
	members []*Device
}

func (g group) Wait() (err error) {
	for _, d := range g.members {
		err = errors.Join(err, d.Wait())
	}
	return err
}

func openGroup(name string) (*Device, error) {
	var g group
	names := graph.Devices(name)
	for i, member := range names {
		d, err := Open(strings.TrimSpace(member))
		if err != nil {
			return nil, err
		}
		if slices.Contains(g.members, d) {
			return nil, fmt.Errorf("the device %s is twice in %q", d.Name, name)
		}
		g.members, names[i] = append(g.members, d), d.Name
	}
	g.Device, name = g.members[0].Device, strings.Join(names, ",")
	fresh := &Device{Device: g, Name: name, asynchronous: g.members[0].asynchronous}
	if d, wasOpen := byName.LoadOrStore(name, fresh); wasOpen && d.(*Device).isCutOff() && byName.CompareAndSwap(name, d, fresh) {
		epoch.Add(1)
	}
	return Of(name), nil
}

// shards is what a buffer on a group consists of.
type shards struct {
	parts []*Buffer
	// The whole is this many rows, each of which is a row of every part in turn. It is 0 if every part is the whole.
	rows int
}

// Assemble returns the buffer of a node like n, given one for each of its devices.
func Assemble(n *graph.Node, parts []*Buffer) *Buffer {
	if len(parts) == 1 {
		return parts[0]
	}
	s := &shards{parts: parts}
	if n.Layout.IsSplit() {
		s.rows = graph.Count(n.Shape[:n.Layout.Axis])
	}
	return &Buffer{Device: Of(n.Device), Span: accel.Span{Size: n.Bytes()}, shards: s}
}

// Part returns what the device of a number within its group holds of b. A buffer on one device is its own part.
func (b *Buffer) Part(i int) *Buffer {
	if b.shards == nil {
		return b
	}
	return b.shards.parts[i]
}

// Parts yields what each device holds of b.
func (b *Buffer) Parts() iter.Seq[*Buffer] {
	return func(yield func(*Buffer) bool) {
		if b.shards == nil {
			yield(b)
			return
		}
		for _, part := range b.shards.parts {
			if !yield(part) {
				return
			}
		}
	}
}

// exchange copies between the bytes of the whole and those of each part, which access shows.
func (s *shards) exchange(whole []byte, access func(*Buffer, func([]byte) error) error, move func(inWhole, inPart []byte)) error {
	rows, offset := max(s.rows, 1), 0
	for _, part := range s.parts {
		width := part.Span.Size / rows
		if err := access(part, func(data []byte) error {
			for row := range rows {
				move(whole[row*(len(whole)/rows)+offset:][:width], data[row*width:][:width])
			}
			return nil
		}); err != nil {
			return err
		}
		if s.rows > 0 {
			offset += width
		}
	}
	return nil
}

func (s *shards) read(bytes int, use func([]byte) error) error {
	if s.rows == 0 {
		return s.parts[0].Read(use)
	}
	whole := make([]byte, bytes)
	if err := s.exchange(whole, (*Buffer).Read, func(inWhole, inPart []byte) { copy(inWhole, inPart) }); err != nil {
		return err
	}
	return use(whole)
}
