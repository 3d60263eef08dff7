package rt

import (
	"reflect"
	"sync"
	"unsafe"
)

// Word is the size of a pointer.
const Word = unsafe.Sizeof(uintptr(0))

// A Storage moves values of one type between memory, interfaces and reflect, as the collector needs them moved.
type Storage struct {
	Type     reflect.Type
	Size     uintptr
	Pointers []uintptr // the offsets of the words that the collector follows

	record, pointerRecord unsafe.Pointer // the runtime's, of the type and of a pointer to it
	allocate              func() unsafe.Pointer
	direct                bool // an interface holds the value itself, and not its address
	isInterface           bool
	hasMethods            bool // as an interface
}

// An eface is an any, taken apart.
type eface struct{ record, data unsafe.Pointer }

func split(v any) eface   { return *(*eface)(unsafe.Pointer(&v)) }
func (e eface) join() any { return *(*any)(unsafe.Pointer(&e)) }

// Split returns the two words of v: one that stands for its type, and one that is the value if that is a pointer or a function.
func Split(v any) (record, data unsafe.Pointer) { return split(v).record, split(v).data }

func recordOf(t reflect.Type) unsafe.Pointer { return split(t).data }

var storages sync.Map // by reflect.Type

// StorageOf returns the Storage of t.
func StorageOf(t reflect.Type) *Storage {
	if s, ok := storages.Load(t); ok {
		return s.(*Storage)
	}
	s := &Storage{Type: t, Size: t.Size(), Pointers: pointersIn(t), record: recordOf(t), pointerRecord: recordOf(reflect.PointerTo(t))}
	s.direct = s.Size == Word && split(reflect.Zero(t).Interface()).data == nil
	s.isInterface = t.Kind() == reflect.Interface
	s.hasMethods = s.isInterface && t.NumMethod() > 0
	s.allocate = Allocator(t)
	storages.Store(t, s)
	return s
}

func pointersIn(t reflect.Type) (offsets []uintptr) {
	add := func(start uintptr, inner []uintptr) {
		for _, offset := range inner {
			offsets = append(offsets, start+offset)
		}
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.UnsafePointer, reflect.Map, reflect.Chan, reflect.Func, reflect.String, reflect.Slice:
		return []uintptr{0}
	case reflect.Interface:
		return []uintptr{Word}
	case reflect.Struct:
		for field := range t.Fields() {
			add(field.Offset, pointersIn(field.Type))
		}
	case reflect.Array:
		for i, inner := 0, pointersIn(t.Elem()); inner != nil && i < t.Len(); i++ {
			add(uintptr(i)*t.Elem().Size(), inner)
		}
	}
	return offsets
}

// Allocator returns new(t). It asks reflect only for a type that has both pointers and other words.
func Allocator(t reflect.Type) func() unsafe.Pointer {
	size, small := t.Size(), 0 < t.Size() && t.Size() <= 32*Word
	switch {
	case small && pointersIn(t) == nil:
		return func() unsafe.Pointer { return unsafe.Pointer(&make([]byte, size)[0]) } // which is aligned as its size asks
	case small && uintptr(len(pointersIn(t)))*Word == size:
		return func() unsafe.Pointer { return unsafe.Pointer(&make([]*byte, size/Word)[0]) }
	}
	return func() unsafe.Pointer { return reflect.New(t).UnsafePointer() }
}

// Copy copies a value to a place that does not overlap it.
func (s *Storage) Copy(to, from unsafe.Pointer) {
	for _, offset := range s.Pointers { // so that the collector is told of them
		*(*unsafe.Pointer)(unsafe.Add(to, offset)) = *(*unsafe.Pointer)(unsafe.Add(from, offset))
	}
	switch s.Size {
	case 1:
		*(*byte)(to) = *(*byte)(from)
	case 8:
		*(*[8]byte)(to) = *(*[8]byte)(from)
	default:
		copy(unsafe.Slice((*byte)(to), s.Size), unsafe.Slice((*byte)(from), s.Size))
	}
}

// Clear zeroes the value at p.
func (s *Storage) Clear(p unsafe.Pointer) {
	for _, offset := range s.Pointers {
		*(*unsafe.Pointer)(unsafe.Add(p, offset)) = nil
	}
	clear(unsafe.Slice((*byte)(p), s.Size))
}

// View returns the variable at p.
func (s *Storage) View(p unsafe.Pointer) reflect.Value {
	return reflect.ValueOf(eface{s.pointerRecord, p}.join()).Elem()
}

// Borrow returns the value at p in an any that may share its memory. Of an interface, that is the dynamic value.
func (s *Storage) Borrow(p unsafe.Pointer) any {
	switch {
	case s.direct:
		return eface{s.record, *(*unsafe.Pointer)(p)}.join()
	case s.hasMethods:
		return *(*interface{ method() })(p) // all such are laid out alike
	case s.isInterface:
		return *(*any)(p)
	}
	return eface{s.record, p}.join()
}

// Pack is Borrow, but the result is a copy.
func (s *Storage) Pack(p unsafe.Pointer) any {
	if s.direct || s.isInterface {
		return s.Borrow(p)
	}
	data := s.allocate()
	s.Copy(data, p)
	return eface{s.record, data}.join()
}

// Holds reports whether v's dynamic type is that of s.
func (s *Storage) Holds(v any) bool { return split(v).record == s.record }

// Unpack copies the dynamic value of v, which must be laid out as s is.
func (s *Storage) Unpack(to unsafe.Pointer, v any) {
	if s.direct {
		*(*unsafe.Pointer)(to) = split(v).data
	} else {
		s.Copy(to, split(v).data)
	}
}
