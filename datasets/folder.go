package datasets

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/datasets/internal/picture"
	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Folder is images that are read from their files as batches need them. Using X itself reads them all.
type Folder struct {
	Split
	Classes []string
	Files   []string // of each sample
}

// ImageFolder lists the images in a folder that has a subfolder for each class, in order of name.
// It skips hidden files and those that are not images. Images are read as ImageFile reads them, and
// must all be of one size unless the option Size is given. It also takes Gray and Classes.
// With Size, each file is read only once if the scaled images fit in 512 MiB.
func ImageFolder(path string, opts ...Option) (*Folder, error) {
	s := settingsFor("ImageFolder", opts, "Size", "Gray", "Classes")
	f, labels, err := listClasses(path, s.classes)
	if err != nil {
		return nil, err
	}
	files := slices.Clone(f.Files)
	x, err := s.imageSource(len(files), func(i int) string { return files[i] }, func(i int) (*image.RGBA, error) { return s.readImage(files[i]) })
	if err != nil {
		return nil, err
	}
	f.Split = splitOf(x, labelSource(labels))
	return f, nil
}

// listClasses returns the classes and the files of a folder, and the label of each file.
func listClasses(path string, given []string) (f *Folder, labels []int, err error) {
	top, err := vfs.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	entries, err := visible(path)
	if err != nil {
		return nil, nil, err
	}
	f = &Folder{Classes: given}
	for _, entry := range entries {
		if !isFolder(entry) {
			continue
		}
		files, err := listImages(entry, []os.FileInfo{top})
		if err != nil {
			return nil, nil, err
		}
		name := filepath.Base(entry)
		switch {
		case given == nil && len(files) == 0:
			return nil, nil, fmt.Errorf("%s holds no image; remove it, or list the classes in the option Classes", entry)
		case given == nil:
			f.Classes = append(f.Classes, name)
		case len(files) > 0 && !slices.Contains(given, name):
			return nil, nil, fmt.Errorf("%s is not among the classes that the option Classes lists", entry)
		}
		f.Files = append(f.Files, files...)
		labels = append(labels, slices.Repeat([]int{slices.Index(f.Classes, name)}, len(files))...)
	}
	if len(f.Files) == 0 {
		return nil, nil, fmt.Errorf("%s has no subfolder with images; it needs one for each class, as in cat/1.jpg", path)
	}
	return f, labels, nil
}

// visible returns the paths in a folder, apart from what operating systems and tools leave there.
func visible(folder string) (paths []string, err error) {
	entries, err := vfs.ReadDir(folder)
	for _, e := range entries {
		if name := e.Name(); name[0] != '.' && !slices.Contains([]string{"__MACOSX", "__pycache__", "@eaDir"}, name) {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths, err
}

func isFolder(path string) bool {
	info, err := vfs.Stat(path)
	return err == nil && info.IsDir()
}

// listImages returns the images in and under a folder. It follows links, but not back to a folder above.
func listImages(folder string, above []os.FileInfo) (files []string, err error) {
	self, err := vfs.Stat(folder)
	if err != nil || slices.ContainsFunc(above, func(a os.FileInfo) bool { return os.SameFile(a, self) }) {
		return nil, err
	}
	entries, err := visible(folder)
	if err != nil {
		return nil, err
	}
	found := make([][]string, len(entries))
	err = inParallel(len(entries), func(i int) (err error) {
		if isFolder(entries[i]) {
			found[i], err = listImages(entries[i], append(slices.Clip(above), self))
		} else if err = checkImage(entries[i]); err == nil {
			found[i] = entries[i : i+1]
		} else if !hasImageName(entries[i]) && (errors.As(err, new(notImage)) || errors.As(err, new(*os.PathError))) {
			return nil
		}
		return err
	})
	return slices.Concat(found...), err
}

// hasImageName reports whether a file is meant as an image, so that skipping it would lose a sample.
func hasImageName(path string) bool {
	extensions := strings.Fields(".jpg .jpeg .jfif .png .webp .gif .bmp .tif .tiff .heic .heif .avif .jxl .ppm .pgm")
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

func checkImage(path string) error {
	info, err := vfs.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return imageError(path, image.ErrFormat)
	}
	f, err := vfs.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = picture.Size(f, info.Size())
	return imageError(path, err)
}

// Scaled images stay in memory if all fit in maxKeptBytes: reading a photograph can take longer than training on it.
const maxKeptBytes = 512 << 20

// imageSource returns a source of images like the first.
func (s settings) imageSource(count int, name func(int) string, load func(int) (*image.RGBA, error)) (*source, error) {
	first, err := load(0)
	if err != nil {
		return nil, err
	}
	shape, want := s.imageShape(first), first.Rect.Size()
	size := tensor.Shape(shape).Size()
	kept, keep := make([]atomic.Pointer[[]byte], count), s.size > 0 && count*size <= maxKeptBytes
	read := func(dst []byte, rows []int) error {
		return inParallel(len(rows), func(i int) error {
			row := dst[i*size:][:size]
			if pixels := kept[rows[i]].Load(); pixels != nil {
				copy(row, *pixels)
				return nil
			}
			m, err := load(rows[i])
			if err != nil {
				return err
			}
			if got := m.Rect.Size(); got != want {
				return fmt.Errorf("%s is %d×%d pixels, but %s is %d×%d; give the option Size", name(rows[i]), got.X, got.Y, name(0), want.X, want.Y)
			}
			if picture.Planes(row, m); keep {
				kept[rows[i]].Store(new(slices.Clone(row)))
			}
			return nil
		})
	}
	return &source{dtype: tensor.Uint8, shape: append([]int{count}, shape...), slow: true, read: read}, nil
}

// inParallel calls do with 0 to n-1 on all cores, and returns the error of the lowest number that fails.
func inParallel(n int, do func(i int) error) error {
	var (
		workers sync.WaitGroup
		next    atomic.Int64
		errs    = make([]error, n)
	)
	for range min(n, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if errs[i] = do(i); errs[i] != nil {
					next.Store(int64(n))
				}
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}
