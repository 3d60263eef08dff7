package datasets

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/datasets/internal/shard"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Stream is JSON Lines or Parquet files that are read as they are needed, so they may be larger than memory.
type Stream struct {
	Classes map[string][]string // as in [Records]

	name     string
	files    *shards
	selected []string
}

// OpenStream finds files as [ReadRecords] does, and reads only their footers. It takes the option Select.
func OpenStream(name string, opts ...Option) (*Stream, error) {
	s := settingsFor("OpenStream", opts, "Select")
	files, err := listShards(name, s.selected)
	if err != nil {
		return nil, err
	}
	return &Stream{Classes: files.classes, name: name, files: files, selected: s.selected}, nil
}

// Len returns the number of rows of Parquet files, or -1 for JSON, which would have to be read through.
func (s *Stream) Len() int { return s.files.rows }

// String gives the name and the number of files.
func (s *Stream) String() string { return fmt.Sprintf("{%s, in %d files}", s.name, len(s.files.paths)) }

// All yields each row in order. An error ends it.
func (s *Stream) All() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for row, err := range s.rows(false, 1, place{}) {
			var fields Record
			if err == nil {
				fields, err = row.Fields()
			}
			if !yield(fields, err) || err != nil {
				return
			}
		}
	}
}

const defaultBuffer = 10_000

// ShuffleBuffer is [Shuffle] for a [Stream], with the number of rows that it holds in memory; Shuffle alone holds 10,000.
// The files, and the row groups of each, are read in a random order, and each sample is drawn from those rows.
func ShuffleBuffer(rows int) BatchOption {
	if rows <= 0 {
		panic(tensor.Errorf("ShuffleBuffer", "%d rows are not positive", rows))
	}
	return ofRecords("ShuffleBuffer", func(b *batching) { b.shuffle, b.buffer = true, rows })
}

// Batches is [Batches] for a stream, and also takes the option ShuffleBuffer.
//
// Under [Among] each rank goes through all the files, and decodes the JSON of its own share and transforms only that. So the batches
// are those of one process, however few and uneven the files are, and any number of ranks can resume.
//
// A pass resumes at a [Position] with the very samples that it would have had, given the same files and buffer.
// To get there it jumps over Parquet's row groups, but has to scan the JSON that lies before.
func (s *Stream) Batches(size int, opts ...BatchOption) iter.Seq2[Record, error] {
	l, buffer := newLoader(size, opts), 1
	if l.shuffle {
		buffer = cmp.Or(l.buffer, defaultBuffer)
	}
	return func(yield func(Record, error) bool) {
		at, mark := l.position.current(), s.mark(l.shuffle, buffer)
		if at.sample != 0 && (at.total != mark || at.sample < 0) {
			yield(nil, fmt.Errorf("%s: the position is at sample %d of other files, or of a pass with another Shuffle or ShuffleBuffer", s.name, at.sample))
			return
		}
		at.total = mark
		at = l.begin(at, size, true)
		l.run(at, yield, func(yield func(pending, error) bool) {
			number := at.sample
			for row, err := range s.rows(l.shuffle, buffer, at) {
				if !yield(sampleOf(row, number), err) {
					return
				}
				number++
			}
		})
	}
}

func sampleOf(row shard.Row, number int) pending {
	return pending{number: number, name: row.String, make: func(*rand.Rand) (Record, error) {
		fields, err := row.Fields()
		if err != nil {
			return nil, located{err}
		}
		return fields, nil
	}}
}

// mark stands in a Position for the number of samples, which may not be known. It is negative, and follows from all that
// decides their order but the key, yet not from where the files lie.
func (s *Stream) mark(shuffle bool, buffer int) int {
	sum := fnv.New32a()
	fmt.Fprint(sum, s.files.sizes, shuffle, buffer)
	return -1 - int(sum.Sum32()>>1)
}

// rows yields the rest of a pass, through a buffer: each row that is read takes the place of a random one, which is yielded.
// At the end of the files, the rows that are left follow in a random order.
func (s *Stream) rows(shuffle bool, size int, from place) iter.Seq2[shard.Row, error] {
	return func(yield func(shard.Row, error) bool) {
		swaps := from.sample
		b, err := s.refill(shuffle, size, swaps, from.key)
		if swaps > 0 && errors.Is(err, io.EOF) { // the files had run out by then, so there were fewer
			b.chain.Close()
			swaps = max(b.chain.Done-size, 0)
			b, err = s.refill(shuffle, size, swaps, from.key)
		}
		defer b.chain.Close()
		for err == nil {
			var row shard.Row
			if row, err = b.chain.Next(); err == nil {
				slot := b.random.IntN(size)
				if row, b.rows[slot] = b.rows[slot], row; !yield(row, nil) {
					return
				}
			}
		}
		switch drained := from.sample - swaps; {
		case !errors.Is(err, io.EOF):
			if !shuffle && len(b.rows) == 1 && !yield(b.rows[0], nil) { // which comes before the fault
				return
			}
			yield(shard.Row{}, err)
		case len(b.rows) == 0:
			yield(shard.Row{}, fmt.Errorf("%s has no records", s.name))
		case drained > len(b.rows):
			yield(shard.Row{}, fmt.Errorf("%s: the position is at sample %d, but there are %d", s.name, from.sample, b.chain.Done))
		default:
			for _, slot := range b.random.Perm(len(b.rows))[drained:] {
				if !yield(b.rows[slot], nil) {
					return
				}
			}
		}
	}
}

// A shuffleBuffer is rows, the files after them, and the generator that picks among them.
type shuffleBuffer struct {
	rows   []shard.Row
	chain  *shard.Chain
	random *rand.Rand
}

// refill returns the buffer as it is after some swaps. Which rows it then holds does not depend on their content, so
// the swaps are played through on their numbers, and only those rows are read. With io.EOF, there were too few rows.
func (s *Stream) refill(shuffle bool, size, swaps int, key uint64) (b shuffleBuffer, err error) {
	var order *rand.Rand
	if shuffle {
		order = rand.New(rand.NewPCG(key, 1))
	}
	b.chain, b.random = shard.NewChain(s.files.paths, s.selected, order), rand.New(rand.NewPCG(key, 2))
	for swaps == 0 && len(b.rows) < size { // it grows, since the files may have far fewer rows
		row, err := b.chain.Next()
		if err != nil {
			return b, err
		}
		b.rows = append(b.rows, row)
	}
	if swaps == 0 {
		return b, nil
	}
	swapped := map[int]int{} // the number of the row in each slot that no longer has its first
	for i := range swaps {
		swapped[b.random.IntN(size)] = size + i
	}
	later := make([]int, 0, len(swapped)) // those slots, in the order of their rows
	for slot := range swapped {
		later = append(later, slot)
	}
	slices.SortFunc(later, func(a, b int) int { return swapped[a] - swapped[b] })
	read := func(number int) (shard.Row, error) {
		if err := b.chain.SkipTo(number); err != nil {
			return shard.Row{}, err
		}
		return b.chain.Next()
	}
	var rows []shard.Row
	for slot := range size {
		var row shard.Row
		if swapped[slot] == 0 {
			if row, err = read(slot); err != nil {
				return b, err
			}
		}
		rows = append(rows, row)
	}
	for _, slot := range later {
		if rows[slot], err = read(swapped[slot]); err != nil {
			return b, err
		}
	}
	b.rows = rows
	return b, nil
}
