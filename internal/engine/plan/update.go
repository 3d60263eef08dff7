package plan

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// On an asynchronous device a replay makes each update in place, so that the addresses stay and a guard can leave the old value.
// The output starts out as the input: it is that buffer if it was donated, and otherwise a copy. Where the kernel that computes
// the update cannot work in place, it stores an intermediate, and another kernel copies that:
//
//	w' = w - g;  x' = x + transpose(x)      becomes      w -= g;  t = x + transpose(x);  x = t

// updateInPlace rewrites the steps of a program for the pairs of an output and the input that it replaces, and lists in p.updates those
// that it can do. The first so many steps compute witnesses.
func (p *Plan) updateInPlace(program *compiler.Program, steps []compiler.Step, checked int, replaces [][2]int) []compiler.Step {
	users := make([][]int, len(p.slots)) // the steps that have each buffer among their arguments
	for i, s := range steps {
		for _, b := range s.Args {
			users[b] = append(users[b], i)
		}
	}
	isUpdate, dropped, after := map[int]bool{}, map[int]bool{}, map[int][]compiler.Step{}
	for _, pair := range replaces {
		out, in := p.inputs+pair[0], pair[1]
		buffer := program.Buffers[out]
		if !p.slots[out].device.Asynchronous() || buffer.Device != program.Buffers[in].Device || !buffer.Bytes.Equal(program.Buffers[in].Bytes) ||
			p.slots[in].scalar || len(users[out]) == 0 {
			continue
		}
		writers := slices.DeleteFunc(slices.Clone(users[out]), func(i int) bool { return !writes(steps[i], out) })
		first, lastRead := steps[writers[0]], slices.Max(append(users[in], 0))
		edits := writers[1:] // if the first is a copy
		switch {
		case len(writers) == 1 && writers[0] >= max(checked, lastRead) && canMerge(first, out, in):
			steps[writers[0]] = merged(first, out, in)
		case isCopy(first) && first.Args[1] == in && !slices.ContainsFunc(edits, func(i int) bool { return i < checked || i <= lastRead || steps[i].Kernel == nil }):
			dropped[writers[0]] = true
		case buffer.Bytes.IsOpen() || slices.ContainsFunc(users[out], func(i int) bool { return steps[i].Loop != nil }):
			continue
		default:
			between := len(p.slots)
			program.Buffers, p.slots = append(program.Buffers, buffer), append(p.slots, p.slots[out])
			for _, i := range users[out] {
				steps[i].Args = slices.Clone(steps[i].Args)
				for j, b := range steps[i].Args {
					if b == out {
						steps[i].Args[j] = between
					}
				}
			}
			at := max(checked-1, lastRead, writers[len(writers)-1])
			after[at] = append(after[at], compiler.Step{Kernel: copyKernel(p.slots[out].device.Target(), p.slots[out].bytes), Args: []int{out, between}})
		}
		isUpdate[out], p.updates = true, append(p.updates, pair)
	}
	var rewritten []compiler.Step
	for i, s := range steps {
		if !dropped[i] {
			rewritten = append(rewritten, s)
		}
		rewritten = append(rewritten, after[i]...)
	}
	for i := 0; p.deferral != nil && p.deferral.guards && i < len(rewritten); i++ {
		rewritten[i] = guarded(rewritten[i], isUpdate, p.inputs)
	}
	return rewritten
}

func isCopy(s compiler.Step) bool {
	return s.Kernel == nil && s.Loop == nil && s.Host == nil && s.Collective == 0
}

func writes(s compiler.Step, buffer int) bool { return s.Writes(slices.Index(s.Args, buffer)) }

func canMerge(s compiler.Step, out, in int) bool {
	return slices.Contains(s.InPlace, [2]int{out, in}) && slices.Contains(s.Args, in) &&
		s.Kernel.Params[slices.Index(s.Args, out)].Elem == s.Kernel.Params[slices.Index(s.Args, in)].Elem
}

// merged returns a step that reads from its output what it read from an input.
func merged(s compiler.Step, out, in int) compiler.Step {
	read := slices.Index(s.Args, in)
	s.Kernel, s.Args = s.Kernel.Merged(slices.Index(s.Args, out), read), slices.Delete(slices.Clone(s.Args), read, read+1)
	return s
}

// guarded returns a step that leaves the updates undone unless a record says that nothing has failed.
func guarded(s compiler.Step, isUpdate map[int]bool, record int) compiler.Step {
	var params []int
	for i, b := range s.Args {
		if isUpdate[b] && s.Writes(i) {
			params = append(params, i)
		}
	}
	if params != nil {
		s.Kernel, s.Args = s.Kernel.Guarded(params), append(slices.Clip(s.Args), record)
	}
	return s
}

// copyByKernels has kernels do the copies within a device that records launches, since a copy would cut the recording in two.
func copyByKernels(buffers []compiler.Buffer, steps []compiler.Step) {
	for i, s := range steps {
		if s.Loop != nil {
			copyByKernels(buffers, s.Loop.Body)
			copyByKernels(buffers, s.Loop.After)
		} else if to := buffers[s.Args[0]]; isCopy(s) && to.Device == buffers[s.Args[1]].Device && device.Of(to.Device).Records() && !to.Bytes.IsOpen() && !to.Bytes.Is(0) {
			steps[i].Kernel = copyKernel(device.TargetOf(to.Device), to.Bytes.Fixed())
		}
	}
}

// copyKernel returns a kernel that copies so many bytes from its second parameter to its first.
func copyKernel(target ir.Target, bytes int) *ir.Kernel {
	const perTask = 1024
	b, elem := ir.NewBuilder("copy", target), ir.U32
	if bytes%4 != 0 {
		elem = ir.U8
	}
	count, threads := bytes/elem.Size(), min(target.Threads, 256)
	dst, src := b.Declare(ir.Buffer{Elem: elem, Size: count, Written: true}), b.Declare(ir.Buffer{Elem: elem, Size: count})
	b.Tasks((count+perTask-1)/perTask, threads, func(task *ir.Instr) {
		first, stride := b.Do(ir.Mul, b.Convert(task, ir.I64), b.Int(ir.I64, perTask)), max(threads, 1)
		if threads > 0 {
			first = b.Do(ir.Add, first, b.Convert(b.Thread(), ir.I64))
		}
		b.Loop(b.Int(ir.I64, 0), b.Int(ir.I64, (min(count, perTask)+stride-1)/stride), func(i *ir.Instr) {
			at := b.Do(ir.Add, first, b.Do(ir.Mul, i, b.Int(ir.I64, stride)))
			inside := b.Do(ir.Less, at, b.Int(ir.I64, count))
			b.Store(ir.Address{Buffer: dst, Index: at, Mask: inside}, b.Load(ir.Address{Buffer: src, Index: at, Mask: inside}))
		})
	})
	return b.Finish(count / max(threads, 1))
}
