package opencl

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// An image holds a copy of a buffer of float32, four to a pixel and row after row.
const (
	pixelLanes = 4
	pixelBytes = 4 * pixelLanes
	rowPixels  = 1024 // a multiple of 64, which is the pitch of an Adreno's rows
	rowBytes   = rowPixels * pixelBytes
	maxRows    = 16384
)

// imageLimits are zero for a device that has no images.
type imageLimits struct{ rows, perKernel int }

func imageLimitsOf(device *query) imageLimits {
	if device.number(clDeviceImageSupport) == 0 || device.number(clDeviceImage2DMaxWidth) < rowPixels {
		return imageLimits{}
	}
	return imageLimits{min(device.number(clDeviceImage2DMaxHeight), maxRows), device.number(clDeviceMaxReadImageArgs)}
}

func rowsOf(b *ir.Buffer) int { return (b.Size/pixelLanes + rowPixels - 1) / rowPixels }

// asImages returns the parameters of a kernel that are to be images: those of a contraction that fit in one, and are only ever read by whole pixels.
func (a adapter) asImages(k *ir.Kernel) (images []*ir.Buffer) {
	if !a.limits.Images || !strings.HasPrefix(k.Name, "contract_") {
		return nil
	}
	byPixels, otherwise := map[*ir.Buffer]bool{}, map[*ir.Buffer]bool{}
	ir.Walk(k.Body, func(in *ir.Instr) {
		if in.Op == ir.Load && in.Type == (ir.Type{Kind: ir.F32, Lanes: pixelLanes}) && in.Aligned && in.Stride == 1 {
			byPixels[in.Buffer] = true
		} else {
			otherwise[in.Buffer] = true
		}
	})
	rows := min(a.imageLimits.rows, a.limits.BlockBytes/rowBytes)
	for _, b := range k.Params {
		if byPixels[b] && !otherwise[b] && !b.Written && rowsOf(b) <= rows && len(images) < a.imageLimits.perKernel {
			images = append(images, b)
		}
	}
	return images
}

// imageOf queues a copy of a parameter to the device's image of some number, and returns that image.
// Since the queue runs in order, all kernels can use the same few.
func (d *device) imageOf(number int, b *ir.Buffer, src accel.Span) (handle, error) {
	if number == len(d.images) {
		d.images = append(d.images, block{})
	}
	image := &d.images[number]
	if image.bytes < rowsOf(b)*rowBytes {
		if err := d.resize(image, rowsOf(b)); err != nil {
			return 0, err
		}
	}
	fill := func(firstRow, width, height int) error {
		if width == 0 || height == 0 {
			return nil
		}
		origin, region := [3]uintptr{0, uintptr(firstRow), 0}, [3]uintptr{uintptr(width), uintptr(height), 1}
		offset := uintptr(src.Offset + firstRow*rowBytes)
		return cl.EnqueueCopyBufferToImage(d.queue, bufferOf(src), image.handle, offset, &origin[0], &region[0], 0, 0, nil).of("clEnqueueCopyBufferToImage")
	}
	pixels := min(b.Size/pixelLanes, src.Size/pixelBytes)
	wholeRows := pixels / rowPixels
	return image.handle, cmp.Or(fill(0, rowPixels, wholeRows), fill(wholeRows, pixels%rowPixels, 1))
}

// resize replaces an image, which may be none yet, by one of unspecified content.
func (d *device) resize(image *block, rows int) error {
	if image.handle != 0 {
		d.free(image)
		*image = block{}
	}
	var s status
	shape := imageDesc{kind: clMemObjectImage2D, width: rowPixels, height: uintptr(rows)}
	made := cl.CreateImage(d.context, clMemReadOnly, &imageFormat{clRGBA, clFloat}, &shape, 0, &s)
	if s != 0 {
		return fmt.Errorf("an image of %d KiB: %w", rows*rowBytes>>10, s.of("clCreateImage"))
	}
	*image = block{made, rows * rowBytes}
	d.allocated += int64(image.bytes)
	return nil
}

// freeImages gives back the images' memory, until a kernel next wants them.
func (d *device) freeImages() {
	for _, image := range d.images {
		if image.handle != 0 {
			d.free(&image)
		}
	}
	d.images = nil
}
