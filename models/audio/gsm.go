package audio

// A block of GSM 06.10, the code of voicemail and call recordings, is two frames.
const gsmBlockBytes, gsmFrameSamples = 65, 160

// A gsmDecoder models speech as pulses, which echo at the pitch of the voice and pass through
// the filter of the throat. Its numbers have 16 bits, and it rounds as the standard says.
type gsmDecoder struct {
	block    []byte
	position int // in bits

	excitation [gsmMaxLag + gsmFrameSamples]int // of this frame, after the end of the last
	lag        int
	ratios     [8]int // the logarithms of the throat's area ratios in the last frame
	lattice    [9]int
	last       int // sample
}

const gsmMinLag, gsmMaxLag, gsmSubframe = 40, 120, 40

// times multiplies by a fraction of 2¹⁵.
func times(a, fraction int) int { return saturate((a*fraction + 1<<14) >> 15) }

// decode fills dst with a block, which must follow the one before. One that is cut off is left silent.
func (g *gsmDecoder) decode(dst []int16, block []byte, _, _ int) {
	if len(block) == gsmBlockBytes {
		g.block, g.position = block, 0
		g.decodeFrame(dst[:gsmFrameSamples])
		g.decodeFrame(dst[gsmFrameSamples:])
	}
}

// take reads a number, lowest bit first.
func (g *gsmDecoder) take(bits int) (number int) {
	for i := range bits {
		number |= int(g.block[g.position/8]>>(g.position%8)&1) << i
		g.position++
	}
	return number
}

func (g *gsmDecoder) decodeFrame(dst []int16) {
	before := g.ratios
	for i, field := range [8]struct{ bits, offset, scale int }{
		{6, 0, 13107}, {6, 0, 13107}, {5, 2048, 13107}, {5, -2560, 13107}, {4, 94, 19223}, {4, -1792, 17476}, {3, -341, 31454}, {3, -1144, 29708},
	} {
		coded := g.take(field.bits) - 1<<(field.bits-1)
		g.ratios[i] = saturate(2 * times(saturate(coded<<10-2*field.offset), field.scale))
	}
	copy(g.excitation[:], g.excitation[gsmFrameSamples:])
	for start := gsmMaxLag; start < len(g.excitation); start += gsmSubframe {
		g.excite(start)
	}

	// The filter moves from the last frame's to this one's in four stages.
	start := 0
	for stage, end := range [4]int{13, 27, 40, gsmFrameSamples} {
		var reflections [8]int
		for i, now := range g.ratios {
			quarters := before[i]>>2 + now>>2
			reflections[i] = reflection([4]int{quarters + before[i]>>1, before[i]>>1 + now>>1, quarters + now>>1, now}[stage])
		}
		for ; start < end; start++ {
			dst[start] = g.filter(g.excitation[gsmMaxLag+start], &reflections)
		}
	}
}

// excite reads a subframe: an echo of earlier excitation, plus a pulse at every third sample.
func (g *gsmDecoder) excite(start int) {
	if lag := g.take(7); lag >= gsmMinLag && lag <= gsmMaxLag {
		g.lag = lag
	}
	gain := [4]int{3277, 11469, 21299, 32767}[g.take(2)]
	for i := start; i < start+gsmSubframe; i++ {
		g.excitation[i] = times(g.excitation[i-g.lag], gain)
	}
	first, peak := start+g.take(2), g.take(6) // which is a float with three bits of fraction
	exponent := max(peak>>3-1, 0)
	fraction := peak - exponent<<3
	for ; fraction < 8; exponent-- {
		fraction = 2*fraction + 1
	}
	scale, shift := (fraction+1)<<11-1, 6-exponent
	for i := first; i < first+3*13; i += 3 {
		pulse := times((2*g.take(3)-7)<<12, scale)
		g.excitation[i] = saturate(g.excitation[i] + (pulse+1<<shift>>1)>>shift)
	}
}

// reflection turns the logarithm of an area ratio into a coefficient of the filter, by three straight lines.
func reflection(ratio int) int {
	if ratio < 0 {
		return -reflection(-ratio)
	}
	return saturate(min(2*ratio, ratio+11059, ratio>>2+26112))
}

// filter passes a sample through the lattice, and takes back the encoder's stress on high tones.
func (g *gsmDecoder) filter(sample int, reflections *[8]int) int16 {
	for i := len(reflections) - 1; i >= 0; i-- {
		sample = saturate(sample - times(g.lattice[i], reflections[i]))
		g.lattice[i+1] = saturate(g.lattice[i] + times(sample, reflections[i]))
	}
	g.lattice[0], g.last = sample, saturate(sample+times(g.last, 28180))
	return int16(saturate(2*g.last) &^ 7)
}
