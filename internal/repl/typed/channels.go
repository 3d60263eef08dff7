package typed

import "github.com/tinyrepl/tinyrepl/internal/repl/rt"

// Receive is value, ok = <-channel. It is slow if it has to wait.
func Receive(value, ok, channel register, slow step) step {
	return func(f *frame) {
		if v, open := borrow(channel, f).TryRecv(); v.IsValid() {
			value.View(value.In(f)).Set(v)
			*rt.At[bool](f, ok.Offset) = open
		} else {
			slow(f)
		}
	}
}

// Send is channel <- value. It is slow if it has to wait.
func Send(channel, value register, site int, slow step) step {
	return func(f *frame) {
		if f.Site = site; !borrow(channel, f).TrySend(value.View(value.In(f))) {
			slow(f)
		}
	}
}

// TryReceive is a select of one receive and a default. chosen is 0 or -1.
func TryReceive(chosen, ok, value, channel register) step {
	return func(f *frame) {
		v, open := borrow(channel, f).TryRecv()
		*rt.At[int](f, chosen.Offset), *rt.At[bool](f, ok.Offset) = -1, open
		if v.IsValid() {
			*rt.At[int](f, chosen.Offset) = 0
			value.View(value.In(f)).Set(v)
		}
	}
}
