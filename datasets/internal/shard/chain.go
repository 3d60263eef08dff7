package shard

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
)

// A Chain reads files one after another, with one open at a time.
type Chain struct {
	Done int // the rows that it has read or skipped

	paths, columns []string
	random         *rand.Rand
	open           *Shard
}

// NewChain returns the start of some files. Unless random is nil, it shuffles them, and the row groups in each.
func NewChain(paths, columns []string, random *rand.Rand) *Chain {
	if paths = slices.Clone(paths); random != nil {
		random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
	}
	return &Chain{paths: paths, columns: columns, random: random}
}

// Close closes the file that is open.
func (c *Chain) Close() {
	if c.open != nil {
		c.open.Close()
		c.open = nil
	}
}

// each calls read with one file after another, for as long as that gives io.EOF.
func (c *Chain) each(read func(*Shard) error) (err error) {
	for ; c.open != nil || len(c.paths) > 0; c.Close() {
		if c.open == nil {
			if c.open, err = Open(c.paths[0], c.columns); err != nil {
				return err
			}
			if c.paths = c.paths[1:]; c.random != nil {
				c.open.Shuffle(c.random)
			}
		}
		if err := read(c.open); !errors.Is(err, io.EOF) {
			return err
		}
	}
	return io.EOF
}

// Next returns a row, or io.EOF after the last.
func (c *Chain) Next() (row Row, err error) {
	err = c.each(func(s *Shard) (err error) {
		row, err = s.Next()
		return err
	})
	if err == nil {
		c.Done++
	}
	return row, err
}

// SkipTo passes over rows until Done is n. It returns io.EOF if there are fewer.
func (c *Chain) SkipTo(n int) error {
	if n == c.Done {
		return nil
	}
	return c.each(func(s *Shard) error {
		skipped, err := s.Skip(n - c.Done)
		c.Done += skipped
		return err
	})
}
