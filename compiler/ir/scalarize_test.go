package ir

import "testing"

// The first lane's index fits in 32 bits, but the others' do not.
func TestScalarizeReachesFarLanes(t *testing.T) {
	const lanes, stride = 4, 1 << 30
	b := NewBuilder("far", Target{})
	buffer := b.Declare(Buffer{Elem: U8, Size: lanes * stride, Written: true})
	b.Tasks(1, 1, func(*Instr) {
		column := Address{Buffer: buffer, Index: b.Thread(), Lanes: lanes, Stride: stride}
		b.Store(column, b.Load(column))
	})
	var value func(*Instr) int64 // in thread 0
	value = func(in *Instr) int64 {
		sum := int64(in.Bits)
		for _, arg := range in.Args {
			sum += value(arg)
		}
		if in.Kind == I32 {
			return int64(int32(sum))
		}
		return sum
	}
	seen := map[Op]int64{}
	Walk(Scalarize(b.Finish(0)).Body, func(in *Instr) {
		if in.Buffer == nil {
			return
		}
		if got := value(in.Args[len(in.Args)-1]); got != seen[in.Op]*stride {
			t.Errorf("lane %d of a %v is at %d", seen[in.Op], in.Op, got)
		}
		seen[in.Op]++
	})
	if seen[Load] != lanes || seen[Store] != lanes {
		t.Errorf("the accesses are %v", seen)
	}
}
