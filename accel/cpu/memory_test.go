package cpu

import (
	"bytes"
	"testing"
)

func TestFreeingABlockLeavesItsNeighbours(t *testing.T) {
	var blocks []*block
	for i := range 40 { // more than a slab
		b, err := memory{}.Alloc(mappedFrom + i*100_003)
		if err != nil {
			t.Fatal(err)
		}
		data := b.(*block).data
		data[0], data[len(data)-1] = byte(i), byte(i)
		blocks = append(blocks, b.(*block))
	}
	for _, parity := range []int{1, 0} {
		for i := parity; i < len(blocks); i += 2 {
			if data := blocks[i].data; !bytes.Equal([]byte{data[0], data[len(data)-1]}, []byte{byte(i), byte(i)}) {
				t.Errorf("block %d has changed", i)
			}
			memory{}.Free(blocks[i])
		}
	}
}
