package ranks

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"
)

const (
	leaving = "its end"
	// A rank may be leaving because it panics. This is the time that it gets to say why, before the launcher ends it for another's failure.
	lastWords = 500 * time.Millisecond
)

// agree waits for all ranks and makes sure that they are about to do the same, since MPI would otherwise
// hang or mix unrelated numbers. It reports whether all of them vote yes.
func (g *Group) agree(text string, vote bool) (unanimous bool, err error) {
	hash, yes := hashOf(text), int64(0)
	if vote {
		yes = 1
	}
	least, err := g.mpi.Min(hash, ^hash, yes)
	if err != nil || least[0] == ^least[1] {
		return err == nil && least[2] == 1, err
	}
	texts, err := g.gather(text)
	if err != nil {
		return false, err
	}
	_ = g.finish() // all ranks are here; the disagreement is the error to report
	if text != leaving && slices.Contains(texts, leaving) {
		time.Sleep(lastWords)
	}
	return false, disagreement(texts)
}

func hashOf(text string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return int64(hash.Sum64())
}

// gather returns each rank's text.
func (g *Group) gather(text string) (texts []string, err error) {
	least, err := g.mpi.Min(-int64(len(text) + 1))
	if err != nil {
		return nil, err
	}
	own, all := make([]byte, -least[0]), make([]byte, -int(least[0])*g.Size())
	copy(own, text)
	err = g.mpi.AllGather(all, own)
	for padded := range slices.Chunk(all, len(own)) {
		texts = append(texts, strings.TrimRight(string(padded), "\x00"))
	}
	return texts, err
}

// disagreement describes the first rank whose text is not rank 0's.
func disagreement(texts []string) error {
	other := slices.IndexFunc(texts, func(text string) bool { return text != texts[0] })
	if ended := slices.Index(texts, leaving); ended >= 0 {
		if ended > 0 {
			other = 0
		}
		return fmt.Errorf("rank %d has ended, but rank %d still waits for it at %s", ended, other, title(texts[other]))
	}
	a, b := strings.Split(texts[0]+"\nnothing more", "\n"), strings.Split(texts[other]+"\nnothing more", "\n")
	line := 0
	for a[line] == b[line] {
		line++
	}
	if line == 0 {
		return fmt.Errorf("the ranks disagree: rank 0 is at %s, but rank %d is at %s", a[0], other, b[0])
	}
	return fmt.Errorf("the ranks disagree at %s: rank 0 has %s, but rank %d has %s", a[0], a[line], other, b[line])
}
