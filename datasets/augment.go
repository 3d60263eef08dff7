package datasets

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An edit replaces each image of a batch by a window on it. Edits apply in the order of their options.
type edit struct {
	name          string
	size, padding int // a size of 0 keeps the image's
	random        bool
	// choose places the window, given how much higher and wider the padded image is.
	choose func(r *rand.Rand, spareRows, spareColumns int) window
}

type window struct {
	top, left int
	mirrored  bool
}

func (e edit) option() BatchOption {
	return BatchOption{func(b *batching) { b.edits = append(b.edits, e) }}
}

// RandomCrop pads each image with zeros on every side, and cuts a random size×size square out of it.
// It follows tensor.Seed.
func RandomCrop(size, padding int) BatchOption {
	if size <= 0 || padding < 0 {
		panic(tensor.Errorf("RandomCrop", "the size %d must be positive, and the padding %d not negative", size, padding))
	}
	return edit{"RandomCrop", size, padding, true, func(r *rand.Rand, rows, columns int) window {
		return window{top: r.IntN(rows + 1), left: r.IntN(columns + 1)}
	}}.option()
}

// CenterCrop cuts a size×size square out of the middle of each image.
func CenterCrop(size int) BatchOption {
	if size <= 0 {
		panic(tensor.Errorf("CenterCrop", "the size %d is not positive", size))
	}
	half := func(n int) int { return int(math.RoundToEven(float64(n) / 2)) } // as torchvision rounds
	return edit{"CenterCrop", size, 0, false, func(_ *rand.Rand, rows, columns int) window {
		return window{top: half(rows), left: half(columns)}
	}}.option()
}

// RandomFlip mirrors half of the images, left to right. It follows tensor.Seed.
func RandomFlip() BatchOption {
	return edit{"RandomFlip", 0, 0, true, func(r *rand.Rand, _, _ int) window {
		return window{mirrored: r.IntN(2) == 1}
	}}.option()
}

// Normalize yields (x - mean) / std, after any crop or flip. Uint8 samples are first divided by 255.
// mean and std have a number for each channel or column, which is axis 1, or one for all.
func Normalize(mean, std []float64) BatchOption {
	if len(mean) == 0 || len(mean) != len(std) || slices.Contains(std, 0) {
		panic(tensor.Errorf("Normalize", "mean %v and std %v must be equally long, not empty, and std free of zeros", mean, std))
	}
	mean, std = slices.Clone(mean), slices.Clone(std)
	return BatchOption{func(b *batching) { b.mean, b.std = mean, std }}
}

func (b batching) hasRandomEdit() bool {
	return slices.ContainsFunc(b.edits, func(e edit) bool { return e.random })
}

func (p pass) checkEdits() {
	shape := p.x.shape
	if len(p.mean) > 1 && (len(shape) < 2 || shape[1] != len(p.mean)) {
		panic(tensor.Errorf("Normalize", "%d means do not match axis 1 of shape %s", len(p.mean), tensor.Shape(shape)))
	}
	for _, e := range p.edits {
		if len(shape) != 4 {
			panic(tensor.Errorf(e.name, "shape %s is not that of images, N×C×H×W", tensor.Shape(shape)))
		}
		if e.size > min(shape[2], shape[3])+2*e.padding {
			panic(tensor.Errorf(e.name, "a size of %d does not fit images of %d×%d padded by %d", e.size, shape[2], shape[3], e.padding))
		}
		shape = e.shapeAfter(shape)
	}
}

func (e edit) shapeAfter(shape []int) []int {
	if e.size == 0 {
		return shape
	}
	return []int{shape[0], shape[1], e.size, e.size}
}

// edit applies the edits to some rows. What happens to a row depends on the key and its number
// alone, so not on the size of a batch or the number of ranks.
func (p pass) edit(images *block, rows []int, key uint64) *block {
	for i, e := range p.edits {
		edited := *images
		edited.shape = e.shapeAfter(images.shape)
		edited.data = make([]byte, tensor.Shape(edited.shape).Size()*images.dtype.Size())
		stream := tensor.Key(key).FoldIn(i)
		for n, row := range rows {
			r := rand.New(rand.NewPCG(uint64(stream.FoldIn(row)), 0))
			w := e.choose(r, images.shape[2]+2*e.padding-edited.shape[2], images.shape[3]+2*e.padding-edited.shape[3])
			w.top, w.left = w.top-e.padding, w.left-e.padding
			w.cut(&edited, images, n)
		}
		images = &edited
	}
	return images
}

// cut copies the window on image n of src to image n of dst, which starts as zeros.
func (w window) cut(dst, src *block, n int) {
	pixel, channels := src.dtype.Size(), src.shape[1]
	line := func(b *block, plane, y int) []byte {
		size := b.shape[3] * pixel
		return b.data[(plane*b.shape[2]+y)*size:][:size]
	}
	first, end := max(0, -w.left), min(dst.shape[3], src.shape[3]-w.left) // the columns of dst that src covers
	for plane := n * channels; plane < (n+1)*channels && first < end; plane++ {
		for y := max(0, -w.top); y < min(dst.shape[2], src.shape[2]-w.top); y++ {
			to := line(dst, plane, y)
			copy(to[first*pixel:end*pixel], line(src, plane, y+w.top)[(first+w.left)*pixel:])
			if w.mirrored {
				mirror(to, pixel)
			}
		}
	}
}

// mirror reverses the order of the pixels in a line.
func mirror(line []byte, pixel int) {
	slices.Reverse(line)
	for i := 0; pixel > 1 && i < len(line); i += pixel {
		slices.Reverse(line[i : i+pixel])
	}
}

func (b batching) normalize(x *tensor.Tensor) *tensor.Tensor {
	if b.mean == nil {
		return x
	}
	switch {
	case x.DType() == tensor.Uint8:
		x = x.Div(255)
	case !x.DType().IsFloat():
		x = x.Cast(tensor.Float32)
	}
	shape := slices.Repeat([]int{1}, max(1, len(x.Shape())-1))
	shape[0] = len(b.mean)
	perChannel := func(values []float64) *tensor.Tensor { return tensor.NewAs(x.DType(), values, shape...).To(x.Device()) }
	return x.Sub(perChannel(b.mean)).Div(perChannel(b.std))
}
