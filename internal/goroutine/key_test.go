package goroutine

import (
	"context"
	"iter"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestValuesAreInheritedAndOutliveTheirBinding(t *testing.T) {
	if record() == nil {
		t.Skip("nothing is inherited on " + runtime.GOARCH)
	}
	var first, second Key[int]
	var group sync.WaitGroup
	proceed, outer := make(chan struct{}), Current()
	expect := func(who string, a, b *int) {
		if first.Get() != a || second.Get() != b {
			t.Errorf("%s has %p and %p, want %p and %p", who, first.Get(), second.Get(), a, b)
		}
	}
	group.Go(func() { <-proceed; expect("an older goroutine", nil, nil) })
	a, b := new(1), new(2)
	first.Bind(new(0)).Install()
	second.Bind(b).Install()
	first.Bind(a).Install()
	group.Go(func() {
		<-proceed
		group.Go(func() { expect("a grandchild", a, b) })
	})
	next, stop := iter.Pull(func(func(int) bool) { expect("an iterator", a, b) })
	defer stop()
	outer.Install()
	runtime.GC()
	expect("the parent", nil, nil)
	next()
	close(proceed)
	group.Wait()
}

func TestAProfileKeepsItsLabels(t *testing.T) {
	pprof.Do(context.Background(), pprof.Labels("route", "predict"), func(context.Context) {
		new(Key[int]).Bind(new(1)).Install()
		var text strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&text, 1); err != nil || !strings.Contains(text.String(), `{"route":"predict"}`) {
			t.Errorf("the profile lacks the label: %v\n%s", err, &text)
		}
	})
}

func TestUnusedBindingsAreForgotten(t *testing.T) {
	var key Key[int]
	for i := range 1000 {
		key.Bind(&i)
	}
	left := 0
	for range 500 {
		runtime.GC()
		left = 0
		for range entries.Range {
			left++
		}
		if left < 10 {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Errorf("%d bindings are left", left)
}

func TestAWatchSeesEachStart(t *testing.T) {
	var w Watch
	for name, start := range map[string]func(){
		"goroutine": func() { go func() {}() },
		"iterator": func() {
			_, stop := iter.Pull(func(func(int) bool) {})
			stop()
		},
	} {
		w.AnyStarted()
		if start(); !w.AnyStarted() {
			t.Errorf("it missed the %s", name)
		}
	}
}
