package goroutine

import (
	"context"
	"reflect"
	"runtime/pprof"
	"sync"
	"time"
	"unsafe"
)

// Labels is a goroutine's set of profiler labels, with the values that are bound to it.
type Labels struct{ set unsafe.Pointer }

// Package pprof can set a goroutine's labels, but not get them. So this sets some, and sees which word of the goroutine's
// record points to them. If none does, the offset is 0: then labels are kept in byID, and are not inherited.
var setType, offset = func() (reflect.Type, uintptr) {
	var set reflect.Value
	pprof.SetGoroutineLabels(spying{pprof.WithLabels(context.Background(), pprof.Labels()), &set})
	defer pprof.SetGoroutineLabels(context.Background())
	const word, words = unsafe.Sizeof(uintptr(0)), 64
	for at := word; record() != nil && at < words*word; at += word {
		if *(*uintptr)(unsafe.Add(record(), at)) == set.Pointer() {
			return set.Type().Elem(), at
		}
	}
	return set.Type().Elem(), 0
}()

var byID sync.Map

// A spying context notes the value that is asked of it.
type spying struct {
	context.Context
	value *reflect.Value
}

func (c spying) Value(key any) any {
	*c.value = reflect.ValueOf(c.Context.Value(key))
	return c.value.Interface()
}

// A carrying context has labels as its only value. It is one word, so making one allocates nothing.
type carrying Labels

func (carrying) Deadline() (time.Time, bool) { return time.Time{}, false }
func (carrying) Done() <-chan struct{}       { return nil }
func (carrying) Err() error                  { return nil }
func (c carrying) Value(any) any             { return Labels(c).typed() }

// Current returns the calling goroutine's labels.
func Current() Labels {
	if offset != 0 {
		return Labels{*(*unsafe.Pointer)(unsafe.Add(record(), offset))}
	}
	found, _ := byID.Load(ID())
	l, _ := found.(Labels)
	return l
}

// Install gives the labels to the calling goroutine, and so to those that it starts from now on.
func (l Labels) Install() {
	switch {
	case offset != 0:
		pprof.SetGoroutineLabels(carrying(l))
	case l.set == nil:
		byID.Delete(ID())
	default:
		byID.Store(ID(), l)
	}
}

// typed returns the pointer to the set as package pprof knows it.
func (l Labels) typed() any { return reflect.NewAt(setType, l.set).Interface() }

func (l Labels) clone() Labels {
	set := reflect.New(setType)
	if l.set != nil {
		set.Elem().Set(reflect.NewAt(setType, l.set).Elem())
	}
	return Labels{set.UnsafePointer()}
}
