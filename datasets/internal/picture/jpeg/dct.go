package jpeg

// The inverse DCT is the factoring of Loeffler, Ligtenberg and Moschytz. To give libjpeg's bytes, its
// factors have 13 bits after the point, and it keeps 2 such bits between the columns and the rows.
const factorBits, keptBits = 13, 2

// render turns the block at column x and row y of the grid into samples.
func (c *component) render(b *block, x, y int) {
	var values, turned [coefficientCount]int32
	for i, coefficient := range b {
		values[i] = int32(coefficient) * c.steps[i]
	}
	inverseDCT(&turned, &values, factorBits-keptBits)
	inverseDCT(&values, &turned, factorBits+keptBits+3) // the two passes make the samples 8 times too large
	for row := range blockSide {
		samples := (*[blockSide]byte)(c.samples[(y*blockSide+row)*c.stride+x*blockSide:])
		for i, value := range (*[blockSide]int32)(values[row*blockSide:]) {
			samples[i] = clamp(value + 128)
		}
	}
}

func clamp(value int32) byte {
	if uint32(value) > 255 {
		return byte(^value >> 31)
	}
	return byte(value)
}

// inverseDCT transforms each column of src into a row of dst, and rounds away the lowest bits.
func inverseDCT(dst, src *[coefficientCount]int32, dropped uint) {
	dropped &= 31
	for i := range blockSide {
		row := (*[blockSide]int32)(dst[i*blockSide:])
		mean := src[i]<<factorBits + 1<<dropped>>1
		x1, x2, x3, x4, x5, x6, x7 := src[i+8], src[i+16], src[i+24], src[i+32], src[i+40], src[i+48], src[i+56]
		if x1|x2|x3|x4|x5|x6|x7 == 0 {
			flat := mean >> dropped
			*row = [blockSide]int32{flat, flat, flat, flat, flat, flat, flat, flat}
			continue
		}

		// The even frequencies give what is the same at both ends of the row.
		sum, difference := mean+x4<<factorBits, mean-x4<<factorBits
		outer, inner := 10703*x2+4433*x6, 4433*x2-10704*x6
		even0, even1, even2, even3 := sum+outer, difference+inner, difference-inner, sum-outer

		// The odd ones give what is opposite.
		a, b := 9633*(x1+x5)-6436*(x3+x7), 6437*(x1+x5)+9633*(x3+x7)
		c, d := 7373*(x1+x7), 20995*(x3+x5)
		odd0, odd1, odd2, odd3 := 12299*x1-c+b, 25172*x3-d+a, 16819*x5-d+b, 2446*x7-c+a

		row[0], row[7] = (even0+odd0)>>dropped, (even0-odd0)>>dropped
		row[1], row[6] = (even1+odd1)>>dropped, (even1-odd1)>>dropped
		row[2], row[5] = (even2+odd2)>>dropped, (even2-odd2)>>dropped
		row[3], row[4] = (even3+odd3)>>dropped, (even3-odd3)>>dropped
	}
}
