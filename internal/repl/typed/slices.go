package typed

import (
	"reflect"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// A header is a slice, or with its first two fields a string.
type header struct {
	data             pointer
	length, capacity uintptr
}

// Slice is to = x[low:high:limit], for an x as in [Element] that has room for capacity elements. All four are ints.
func Slice(to, x, low, high, limit, capacity register, slow step) step {
	isString, size := to.Type.Kind() == reflect.String, uintptr(1)
	if !isString {
		size = to.Type.Elem().Size()
	}
	return func(f *frame) {
		i, j, k := *rt.At[uintptr](f, low.Offset), *rt.At[uintptr](f, high.Offset), *rt.At[uintptr](f, limit.Offset)
		if i > j || j > k || k > *rt.At[uintptr](f, capacity.Offset) {
			slow(f)
			return
		}
		data := *rt.At[pointer](f, x.Offset)
		if i < k { // or it would point past the end
			data = unsafe.Add(data, i*size)
		}
		*rt.At[pointer](f, to.Offset), *rt.At[uintptr](f, to.Offset+rt.Word) = data, j-i
		if !isString {
			*rt.At[uintptr](f, to.Offset+2*rt.Word) = k - i
		}
	}
}

// MakeSlice is to = make(T, length, capacity), of two ints.
func MakeSlice(to, length, capacity register, slow step) step {
	const modest = 1 << 20
	return func(f *frame) {
		if n, c := *rt.At[uint](f, length.Offset), *rt.At[uint](f, capacity.Offset); n > c || c > modest {
			slow(f)
		} else {
			*rt.At[header](f, to.Offset) = header{reflect.MakeSlice(to.Type, int(n), int(c)).UnsafePointer(), uintptr(n), uintptr(c)}
		}
	}
}

// copier returns the function that copies n elements of a slice. They may overlap.
func copier(slice register) func(to, from pointer, n uintptr) {
	elem := rt.StorageOf(slice.Type.Elem())
	if elem.Pointers == nil {
		return func(to, from pointer, n uintptr) {
			copy(unsafe.Slice((*byte)(to), n*elem.Size), unsafe.Slice((*byte)(from), n*elem.Size))
		}
	}
	return func(to, from pointer, n uintptr) {
		if n == 1 {
			elem.Copy(to, from)
		} else {
			reflect.Copy(slice.View(pointer(&header{to, n, n})), slice.View(pointer(&header{from, n, n})))
		}
	}
}

// Append is to = append(x, more...).
func Append(to, x, more register, site int) step {
	size, move := to.Type.Elem().Size(), copier(to)
	return func(f *frame) {
		s, n := rt.At[header](f, to.Offset), *rt.At[uintptr](f, more.Offset+rt.Word)
		if *s = *rt.At[header](f, x.Offset); n == 0 {
			return
		}
		if n > s.capacity-s.length {
			f.Site = site
			to.View(to.In(f)).Grow(int(n))
		}
		move(unsafe.Add(s.data, s.length*size), *rt.At[pointer](f, more.Offset), n)
		s.length += n
	}
}

// Copy is count = copy(to, from).
func Copy(count, to, from register) step {
	move := copier(to)
	return func(f *frame) {
		n := min(*rt.At[uintptr](f, to.Offset+rt.Word), *rt.At[uintptr](f, from.Offset+rt.Word))
		move(*rt.At[pointer](f, to.Offset), *rt.At[pointer](f, from.Offset), n)
		*rt.At[uintptr](f, count.Offset) = n
	}
}
