package main

import (
	"fmt"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var devicesUsed int

// BenchmarkStep gives each kind of step a device of its own, and so a peak of its own.
func BenchmarkStep(b *testing.B) {
	for _, kind := range []string{"plain", "norms", "checkpoint"} {
		b.Run(kind, func(b *testing.B) {
			devicesUsed++
			device, before := fmt.Sprint("cpu:", devicesUsed), tensor.DefaultDevice()
			if err := tensor.SetDefaultDevice(device); err != nil {
				b.Fatal(err)
			}
			defer func() { _ = tensor.SetDefaultDevice(before) }() // which was the default
			step := transformerStep(kind == "norms", kind == "checkpoint")
			for range 3 {
				step()
			}
			for b.Loop() {
				step()
			}
			b.ReportMetric(float64(accel.Memory(device).Peak)/(1<<20), "peak-MiB")
		})
	}
}
