//go:build static

package gpu

import "github.com/tinyrepl/tinyrepl/accel"

const static = true

func loadLibrary(string) (uintptr, error) { return 0, accel.ErrStatic }

func findSymbol(uintptr, string) (uintptr, error) { return 0, accel.ErrStatic }

func registerFunc(any, uintptr) { panic(accel.ErrStatic) } // there is no symbol to give it
