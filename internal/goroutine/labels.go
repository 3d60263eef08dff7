package goroutine

import (
	"context"
	"reflect"
	"runtime/pprof"
	"sync"
	"unsafe"
)

// Labels is a goroutine's set of profiler labels, with the values that are bound to it.
type Labels struct{ set unsafe.Pointer }

// Package pprof can set a goroutine's labels, but not get them. So this sets some, and sees which word of the goroutine's
// record points to them. If none does, the offset is 0: then labels are kept in byID, and are not inherited.
var setType, offset = func() (reflect.Type, uintptr) {
	var set reflect.Value
	labelled := pprof.WithLabels(context.Background(), pprof.Labels())
	pprof.SetGoroutineLabels(answering{labelled, func(key any) any {
		set = reflect.ValueOf(labelled.Value(key))
		return set.Interface()
	}})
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

// An answering context gets its values from a function.
type answering struct {
	context.Context
	value func(key any) any
}

func (c answering) Value(key any) any { return c.value(key) }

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
		pprof.SetGoroutineLabels(answering{context.Background(), func(any) any { return l.typed() }})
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
