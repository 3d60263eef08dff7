package diffusion_test

import (
	"context"
	"fmt"

	"github.com/tinyrepl/tinyrepl/models/diffusion"
)

func ExampleModel_Sample() {
	model, err := diffusion.Load("testdata/tiny") // or "google/ddpm-cifar10-32"
	if err != nil {
		panic(err)
	}
	model.Scheduler.Method = "DDIMScheduler"
	images, err := model.Sample(context.Background(), 1, diffusion.Steps(5))
	fmt.Println(images.Shape(), diffusion.Picture(images).Bounds(), err)
	// Output: [1 3 4 4] (0,0)-(4,4) <nil>
}
