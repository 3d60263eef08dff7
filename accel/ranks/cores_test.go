package ranks

import (
	"math/big"
	"testing"
)

func TestSharesOfCores(t *testing.T) {
	for name, c := range map[string]struct {
		masks []int64 // the first is our own
		share int
	}{
		"unbound":         {[]int64{0x3f, 0x3f, 0x3f}, 2},
		"a core each":     {[]int64{2, 1}, 1},
		"two to a socket": {[]int64{0xff00, 0xff, 0xff00, 0xff}, 4},
		"alone on one":    {[]int64{0xff00, 0xff, 0xff}, 8},
		"too many ranks":  {[]int64{3, 3, 3, 3}, 1},
	} {
		var sets []*big.Int
		for _, mask := range c.masks {
			sets = append(sets, big.NewInt(mask))
		}
		if got := share(sets[0], sets); got != c.share {
			t.Errorf("%s: %d cores, want %d", name, got, c.share)
		}
	}
}
