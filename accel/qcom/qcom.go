// Package qcom runs kernels on Qualcomm's Adreno GPUs, through the vendor's OpenCL driver or Mesa's.
//
// Whatever the driver reports, a device is held to groups of 128 threads and 32 KiB of shared memory, with no float64, fused
// multiply-add or subnormal numbers. A product or convolution reads a float32 operand of up to 256 MiB through an image, if it
// reads it in aligned runs of four. The image is filled by a copy before each launch, which TINY_DEBUG=2 does not time. Whether
// that pays has not been measured, since this package has not run on an Adreno.
//
// On Android, loading a library needs cgo and the NDK. This build has not been tried:
//
//	CGO_ENABLED=1 GOOS=android GOARCH=arm64 \
//	CC=$NDK/toolchains/llvm/prebuilt/linux-x86_64/bin/aarch64-linux-android30-clang go build ./cmd/tinyrepl
package qcom

import (
	"cmp"
	"errors"
	"regexp"
	"runtime"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/accel/opencl"
)

func init() {
	accel.RegisterGPU(accel.BackEnd{Name: "qcom", List: list, Open: open, Likely: func() bool {
		return runtime.GOARCH == "arm64" && (runtime.GOOS == "windows" || gpu.Exists("/dev/kgsl-3d0", "/sys/module/msm"))
	}})
}

// Adreno returns the limits that every Adreno is held to. Its groups shrink as a kernel takes more registers,
// so both are kept well below what the driver reports.
func Adreno() opencl.Limits {
	return opencl.Limits{Threads: 128, Registers: 48, SharedBytes: 32 << 10, NoFloat64: true, NoSubnormals: true, NoFMA: true, Images: true}
}

// isAdreno knows the vendor's name for the GPUs, and Mesa's, such as FD740.
var isAdreno = regexp.MustCompile(`(?i)adreno|^FD\d{3}`).MatchString

// find returns the Adrenos among OpenCL's devices, and their numbers there.
func find() (found []accel.Info, numbers []int, err error) {
	all, err := opencl.List()
	for i, info := range all {
		if isAdreno(info.Model) {
			found, numbers = append(found, info), append(numbers, i)
		}
	}
	if found == nil {
		return nil, nil, cmp.Or(err, errors.New("no OpenCL device is an Adreno; install Qualcomm's driver, or Mesa's and set RUSTICL_ENABLE=freedreno"))
	}
	return found, numbers, nil
}

func list() ([]accel.Info, error) {
	found, _, err := find()
	return found, err
}

func open(index int) (accel.Device, error) {
	_, numbers, err := find()
	if err != nil {
		return nil, err
	}
	return opencl.Open(numbers[index], Adreno())
}
