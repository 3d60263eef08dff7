package ranks

import (
	"math/big"
	"testing"
)

func TestSharesOfCores(t *testing.T) {
	for name, c := range map[string]struct {
		masks      []int64 // the first is our own
		share, all int
	}{
		"unbound":         {[]int64{0x3f, 0x3f, 0x3f}, 2, 6},
		"a core each":     {[]int64{2, 1}, 1, 2},
		"two to a socket": {[]int64{0xff00, 0xff, 0xff00, 0xff}, 4, 16},
		"alone on one":    {[]int64{0xff00, 0xff, 0xff}, 8, 16},
		"too many ranks":  {[]int64{3, 3, 3, 3}, 1, 2},
	} {
		var sets []*big.Int
		for _, mask := range c.masks {
			sets = append(sets, big.NewInt(mask))
		}
		if got, all := share(sets[0], sets), count(sets...); got != c.share || all != c.all {
			t.Errorf("%s: %d of %d cores, want %d of %d", name, got, all, c.share, c.all)
		}
	}
}
