package graph

import "math/bits"

// The parameters of Threefry-2x32-20, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
const (
	ThreefryRounds = 20
	ThreefryParity = 0x1BD11BDA
)

// ThreefryRotations holds the rotation of each round, repeating.
var ThreefryRotations = [8]int{13, 15, 26, 6, 17, 29, 16, 24}

// Threefry returns the random bits for a counter under a key. The first word of each pair is the low one.
func Threefry(key, counter uint64) uint64 {
	keys := [3]uint32{uint32(key), uint32(key >> 32), uint32(key) ^ uint32(key>>32) ^ ThreefryParity}
	x, y := uint32(counter)+keys[0], uint32(counter>>32)+keys[1]
	for round := range ThreefryRounds {
		x += y
		y = bits.RotateLeft32(y, ThreefryRotations[round%8]) ^ x
		if round%4 == 3 {
			n := round/4 + 1
			x += keys[n%3]
			y += keys[(n+1)%3] + uint32(n)
		}
	}
	return uint64(y)<<32 | uint64(x)
}
