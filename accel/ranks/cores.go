package ranks

import (
	"math/big"
	"os"
	"runtime"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel/cpu"
)

// shareCores keeps this rank's kernels to its share of the cores that it is bound to.
func (g *Group) shareCores() error {
	host, _ := os.Hostname() // without one, all ranks count as neighbours
	own := coresOf(os.Getpid())
	texts, err := g.gather(own.Text(16) + " " + host)
	if err != nil {
		return err
	}
	var neighbours []*big.Int
	for _, text := range texts {
		if digits, otherHost, _ := strings.Cut(text, " "); otherHost == host {
			cores, _ := new(big.Int).SetString(digits, 16)
			neighbours = append(neighbours, cores)
		}
	}
	threads, err := cpu.Share(share(own, neighbours))
	if runtime.GOMAXPROCS(0) <= threads {
		runtime.GOMAXPROCS(threads + 1) // or the group's thread would have to wait for a kernel to end
	}
	return err
}

// share returns how many cores fall to one rank, if each is divided among all that are bound to it. A set of cores has a bit for each.
func share(own *big.Int, all []*big.Int) int {
	total := 1e-6 // against rounding down
	for core := range own.BitLen() {
		users := uint(0)
		for _, cores := range all {
			users += cores.Bit(core)
		}
		if own.Bit(core) == 1 {
			total += 1 / float64(users)
		}
	}
	return max(int(total), 1)
}

// everyCore stands in for the cores of a process where the system does not tell them.
func everyCore() *big.Int {
	cores, _ := new(big.Int).SetString(strings.Repeat("1", runtime.NumCPU()), 2)
	return cores
}
