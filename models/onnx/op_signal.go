package onnx

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// cosineWindow makes the window that is the sum of each coefficient times the cosine of its multiple of the phase.
func cosineWindow(coefficients ...float64) operator {
	return func(n *spec) kernel {
		d, periodic := n.dtypeOr("output_datatype", tensor.Float32), n.int("periodic", 1)
		return single(func(a *args) ten {
			size := tableSize(a.number(0).whole)
			return tensor.NewAs(tensor.Float64, mapped(span(0, size), func(i int) (sum float64) {
				for k, c := range coefficients {
					sum += c * math.Cos(2*math.Pi*float64(k*i)/float64(size-1+periodic))
				}
				return sum
			})).Cast(d).To(a.device)
		})
	}
}

// parts takes apart a last axis of one real number, or of a real and an imaginary one.
func parts(x ten) (re, im ten) {
	switch x.Dim(-1) {
	case 1:
		return x.Squeeze(-1), nil
	case 2:
		both := x.Unbind(-1)
		return both[0], both[1]
	}
	fail("the last axis of shape %v is not of size 1 or 2", tensor.Shape(x.Shape()))
	return nil, nil
}

// spectrum returns the transform along an axis, with a last axis for its parts.
func spectrum(x ten, axis int, oneSided bool) ten {
	re, im := parts(x)
	if oneSided && im == nil {
		re, im = re.RFFT(axis)
	} else if re, im = re.FFT(im, axis); oneSided {
		re, im = re.Narrow(axis, 0, x.Dim(axis)/2+1), im.Narrow(axis, 0, x.Dim(axis)/2+1)
	}
	return tensor.Stack(-1, re, im)
}

func dft(n *spec) kernel {
	axis, inverse, oneSided := -2, n.flag("inverse"), n.flag("onesided")
	if n.opset < 20 {
		axis = n.int("axis", 1)
	}
	return single(func(a *args) ten {
		x, d := wide(a.tensor(0)), a.value(0).dtype()
		axis := axisOf(a.numberOr(2, float64(axis)).whole, x.Rank())
		if inverse && oneSided {
			re, im := parts(x)
			return re.IRFFT(im, axis, a.numberOr(1, float64(2*x.Dim(axis)-2)).whole).Unsqueeze(-1).Cast(d)
		}
		if x = padAxis(x, axis, 0, a.numberOr(1, float64(x.Dim(axis))).whole-x.Dim(axis)); !inverse {
			return spectrum(x, axis, oneSided).Cast(d)
		}
		re, im := parts(x)
		re, im = re.IFFT(im, axis)
		return tensor.Stack(-1, re, im).Cast(d)
	})
}

func stft(n *spec) kernel {
	oneSided := n.int("onesided", 1) != 0
	return single(func(a *args) ten {
		x := wide(a.tensor(0))
		if x.Rank() == 2 { // PyTorch leaves out the axis of the parts
			x = x.Unsqueeze(2)
		}
		length := x.Dim(1)
		if a.has(2) {
			length = a.value(2).size()
		}
		frames := x.Unfold(1, a.numberOr(3, float64(length)).whole, a.number(1).whole).T() // (batch, frames, length, parts)
		if a.has(2) {
			frames = frames.Mul(a.tensor(2).Unsqueeze(1))
		}
		return spectrum(frames, 2, oneSided).Cast(a.value(0).dtype())
	})
}

// melWeightMatrix has a triangle for each band, whose corners lie on whole bins.
func melWeightMatrix(n *spec) kernel {
	d := n.dtypeOr("output_datatype", tensor.Float32)
	return single(func(a *args) ten {
		bands, length, rate := a.number(0).whole, a.number(1).whole, a.number(2).real
		mel := func(hertz float64) float64 { return 2595 * math.Log10(1+hertz/700) }
		low, high, bins := mel(a.number(3).real), mel(a.number(4).real), length/2+1
		corner := func(i int) int {
			hertz := 700 * (math.Pow(10, (low+float64(i)*(high-low)/float64(bands+2))/2595) - 1)
			return int(float64(length+1) * hertz / rate)
		}
		weights := make([]float64, tableSize(bins, bands))
		for band := range bands {
			left, peak, right := corner(band), corner(band+1), corner(band+2)
			for bin := max(left, 0); bin <= min(right, bins-1); bin++ {
				switch {
				case bin < peak:
					weights[bin*bands+band] = float64(bin-left) / float64(peak-left)
				case bin == peak:
					weights[bin*bands+band] = 1
				default:
					weights[bin*bands+band] = float64(right-bin) / float64(right-peak)
				}
			}
		}
		return tensor.NewAs(d, weights).To(a.device).Reshape(bins, bands)
	})
}
