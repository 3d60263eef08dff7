package parquet

import (
	"errors"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// decodeThrift reads metadata from the start of data, and returns its length.
func decodeThrift(data []byte, into any) (int, error) {
	r := &boundedThrift{BytesReader: new(thrift.CompactProtocol).NewReaderFromBytes(data), size: len(data), open: 1}
	err := thrift.NewDecoder(r).Decode(into)
	return r.BytesRead(), err
}

// A boundedThrift refuses the lists that the decoder would allocate without asking, and nesting that would overflow its stack.
type boundedThrift struct {
	thrift.BytesReader
	size   int
	listed int // the structs in all lists
	open   int // the structs that are announced and have not ended, which bounds their depth
}

const maxListed, maxOpen = 1 << 22, 1 << 18

var errThrift = errors.New("it is too large, or not in the form of Parquet's")

func (r *boundedThrift) ReadField() (thrift.Field, error) {
	field, err := r.BytesReader.ReadField()
	switch field.Type {
	case thrift.STOP:
		r.open--
	case thrift.STRUCT:
		r.open++
	}
	if r.open > maxOpen {
		err = errThrift
	}
	return field, err
}

func (r *boundedThrift) ReadList() (thrift.List, error) {
	list, err := r.BytesReader.ReadList()
	if list.Type == thrift.STRUCT {
		r.open, r.listed = r.open+int(list.Size), r.listed+int(list.Size)
	}
	if list.Type == thrift.LIST || r.open > maxOpen || r.listed > maxListed {
		return list, errThrift
	} else if int(list.Size) > r.size-r.BytesRead() {
		return list, io.ErrUnexpectedEOF
	}
	return list, err
}

func (r *boundedThrift) ReadSet() (thrift.Set, error) { return thrift.Set{}, errThrift }
func (r *boundedThrift) ReadMap() (thrift.Map, error) { return thrift.Map{}, errThrift }

// Discard is how the decoder passes over a field that it does not know.
func (r *boundedThrift) Discard(n int) (int, error) {
	return r.BytesReader.(interface{ Discard(int) (int, error) }).Discard(n)
}
