//go:build !static

package gpu

import (
	"path/filepath"

	"golang.org/x/sys/windows"
)

// loadLibrary never looks in the working folder. A library that has a path finds those that it needs beside it.
func loadLibrary(path string) (uintptr, error) {
	flags := uintptr(windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if filepath.IsAbs(path) {
		path, flags = filepath.Clean(path), flags|windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
	}
	library, err := windows.LoadLibraryEx(path, 0, flags)
	return uintptr(library), err
}

func findSymbol(library uintptr, name string) (uintptr, error) {
	return windows.GetProcAddress(windows.Handle(library), name)
}
