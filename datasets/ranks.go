package datasets

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Among yields only this rank's share of each batch. The shares are as even as can be, so that of a small batch
// may have no rows, but never rank 0's. At the start of each pass the ranks meet and take
// rank 0's order, so they divide the same batches whatever random numbers each has drawn.
func Among(world *distributed.World) BatchOption {
	return BatchOption{func(b *batching) { b.rank, b.ranks, b.world = world.Rank(), world.Size(), world }}
}

// share returns a rank's rows of a batch. It rounds up in favour of rank 0, whose batch norm statistics are the ones that are saved.
func share[T any](rows []T, rank, ranks int) []T {
	first := func(rank int) int { return (len(rows)*rank + ranks - 1) / ranks }
	return rows[first(rank):first(rank+1)]
}

// agreedKey returns rank 0's key for a pass. It panics if the ranks would not read the same batches.
func (b batching) agreedKey(at place, size int) uint64 {
	own := []int{int(at.key), at.total, size, at.sample}
	all := b.world.AllGather(tensor.New(own).To("cpu")).Ints()
	for rank := range b.ranks {
		if other := all[rank*len(own):][:len(own)]; other[1] != all[1] && min(other[1], all[1]) < 0 {
			panic(tensor.Errorf("Batches", "the ranks disagree: rank %d streams other files than rank 0, or shuffles them otherwise", rank))
		} else if !slices.Equal(other[1:], all[1:len(own)]) {
			panic(tensor.Errorf("Batches", "the ranks disagree: rank 0 has %d samples in batches of %d and is at sample %d, but rank %d has %d in batches of %d and is at %d",
				all[1], all[2], all[3], rank, other[1], other[2], other[3]))
		}
	}
	return uint64(all[0])
}
