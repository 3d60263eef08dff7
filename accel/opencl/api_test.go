package opencl

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/header"
)

func TestBindingsAgreeWithTheHeader(t *testing.T) {
	p := header.New("#define CL_TARGET_OPENCL_VERSION 120\n#include <CL/cl_ext.h>")
	p.Functions(cl, "cl")
	p.Layout("cl_image_format", imageFormat{}, "image_channel_order", "image_channel_data_type")
	p.Layout("cl_image_desc", imageDesc{}, "image_type", "image_width", "image_height", "image_depth")
	words := regexp.MustCompile(`^cl|FP|FMA|CPU|KHR|RGBA|Image2D|[A-Z][a-z]+`)
	p.Constants(t, "api.go", func(name string) string { return strings.ToUpper(strings.Join(words.FindAllString(name, -1), "_")) })
	p.Check(t)
}
