// Package nccl binds NVIDIA's library of collectives. Its calls need the device to be current, and only enqueue work on a stream.
package nccl

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func search() gpu.Search {
	s := gpu.Search{What: "NCCL", Hint: "install it, such as pip's nvidia-nccl-cu12", Variable: "TINY_NCCL_LIBRARY", Places: map[string][]string{}}
	s.Add("linux", "libnccl.so.2", "", "$NCCL_HOME/lib/", "$CUDA_HOME/lib*/", "$CONDA_PREFIX/lib/")
	s.Add("linux", "libnccl.so.2", gpu.PipFolders()["linux"]...)
	return s
}

// An ID is what rank 0 makes for the ranks to find each other.
type ID struct{ Bytes [128]byte }

type status int32

type api struct {
	GetErrorString func(status) string
	GetUniqueId    func(id *ID) status
	CommInitRank   func(comm *uintptr, size int32, id ID, rank int32) status
	CommDestroy    func(comm uintptr) status
	AllReduce      func(from, to uint64, count int, elem, op int32, comm, stream uintptr) status
	ReduceScatter  func(from, to uint64, count int, elem, op int32, comm, stream uintptr) status
	AllGather      func(from, to uint64, count int, elem int32, comm, stream uintptr) status
	Broadcast      func(from, to uint64, count int, elem, root int32, comm, stream uintptr) status
}

const sum = 0

var elems = map[ir.Kind]int32{ir.U8: 1, ir.I32: 2, ir.I64: 4, ir.F32: 7, ir.F64: 8}

// A Comm is one device's part in a job.
type Comm struct {
	api    api
	handle uintptr
}

// Load loads the library, for a Comm that has yet to Join.
func Load() (*Comm, error) {
	library, err := search().Open()
	if err != nil {
		return nil, err
	}
	c := new(Comm)
	return c, library.Bind(&c.api, "nccl")
}

// NewID makes an ID.
func (c *Comm) NewID() (id ID, err error) {
	err = c.check(c.api.GetUniqueId(&id))
	return id, err
}

// Join waits for all ranks to join. It fails if two have the same device.
func (c *Comm) Join(id ID, rank, size int) error {
	defer gpu.KeepSignals()()
	return c.check(c.api.CommInitRank(&c.handle, int32(size), id, int32(rank)))
}

// Leave undoes Join.
func (c *Comm) Leave() error { return c.check(c.api.CommDestroy(c.handle)) }

// AllReduce makes the bytes at dst the sum of all ranks' src.
func (c *Comm) AllReduce(dst, src uint64, bytes int, elem ir.Kind, stream uintptr) error {
	return c.check(c.api.AllReduce(src, dst, bytes/elem.Size(), elems[elem], sum, c.handle, stream))
}

// ReduceScatter makes the bytes at dst this rank's part of the sum of all ranks' src.
func (c *Comm) ReduceScatter(dst, src uint64, bytes int, elem ir.Kind, stream uintptr) error {
	return c.check(c.api.ReduceScatter(src, dst, bytes/elem.Size(), elems[elem], sum, c.handle, stream))
}

// AllGather puts all ranks' bytes at src one after another at dst.
func (c *Comm) AllGather(dst, src uint64, bytes int, stream uintptr) error {
	return c.check(c.api.AllGather(src, dst, bytes, elems[ir.U8], c.handle, stream))
}

// Broadcast makes the bytes at dst rank 0's src.
func (c *Comm) Broadcast(dst, src uint64, bytes int, stream uintptr) error {
	return c.check(c.api.Broadcast(src, dst, bytes, elems[ir.U8], 0, c.handle, stream))
}

func (c *Comm) check(s status) error {
	if s == 0 {
		return nil
	}
	return fmt.Errorf("NCCL failed: %s (error %d; NCCL_DEBUG=WARN says more)", c.api.GetErrorString(s), s)
}
