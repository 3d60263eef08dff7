package webgpu

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/header"
)

func TestBindingsAgreeWithTheHeaders(t *testing.T) {
	p := header.New(fmt.Sprintf("#include %q\n#define type_ type", filepath.Join(filepath.Dir(os.Getenv(search.Variable)), "wgpu.h")))
	inC := func(name string) string { return "WGPU" + strings.ToUpper(name[:1]) + name[1:] }
	p.Functions(wgpu, "wgpu")
	for _, value := range []any{
		stringView{}, chainedStruct{}, uncapturedErrorCallbackInfo{}, instanceDescriptor{}, instanceExtras{}, adapterInfo{}, limits{},
		deviceDescriptor{}, bufferDescriptor{}, shaderModuleDescriptor{}, shaderSourceWGSL{}, bindGroupLayoutDescriptor{}, bindGroupLayoutEntry{},
		bufferBindingLayout{}, pipelineLayoutDescriptor{}, computePipelineDescriptor{}, programmableStageDescriptor{}, bindGroupDescriptor{}, bindGroupEntry{},
		querySetDescriptor{}, computePassDescriptor{}, computePassTimestampWrites{},
	} {
		p.Struct(inC(reflect.TypeOf(value).Name()), value)
	}
	for _, event := range []string{"RequestDevice", "DeviceLost", "BufferMap"} {
		p.Struct("WGPU"+event+"CallbackInfo", callbackInfo{})
	}
	family := regexp.MustCompile(`^.*([sS]tatus|Type|Mode|Feature|featureName|Backend|Usage|Stage)`)
	p.Constants(t, "api.go", func(name string) string {
		if name == "wgpuVersion" {
			return ""
		}
		return inC(family.ReplaceAllString(name, "${0}_"))
	})
	p.Check(t)
}
