package typed

import (
	"reflect"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// An Iterator is the state of a range over a string or a map.
type Iterator struct {
	text    string
	offset  int
	m       pointer
	entries *reflect.MapIter
}

// Range starts a range over x.
func Range(iterator, x register) step {
	if x.Type.Kind() == reflect.String {
		return unary(iterator, x, func(text string) Iterator { return Iterator{text: text} })
	}
	return func(f *frame) {
		*rt.At[Iterator](f, iterator.Offset) = Iterator{m: *rt.At[pointer](f, x.Offset), entries: borrow(x, f).MapRange()}
	}
}

// Next advances a range, and says in ok whether there was more.
func Next(ok, key, element, iterator register, site int) step {
	return func(f *frame) {
		it, more := rt.At[Iterator](f, iterator.Offset), rt.At[bool](f, ok.Offset)
		if it.entries == nil {
			r, size := utf8.DecodeRuneInString(it.text[it.offset:])
			*more, *rt.At[int](f, key.Offset), *rt.At[rune](f, element.Offset) = size > 0, it.offset, r
			it.offset += size
			return
		}
		f.Site = site
		use := rt.Use(it.m, rt.Reading)
		if *more = it.entries.Next(); *more {
			key.View(key.In(f)).SetIterKey(it.entries)
			element.View(element.In(f)).SetIterValue(it.entries)
		}
		use.End()
	}
}
