//go:build !static

package gpu

import "github.com/ebitengine/purego"

const static = false

func registerFunc(function any, address uintptr) { purego.RegisterFunc(function, address) }
