// Package mpi binds the two binary interfaces that MPI libraries have: Open MPI's, and that of MPICH and its kin.
// All calls must come from one thread.
package mpi

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/launch"
)

const variable = "TINY_MPI_LIBRARY"

var (
	openMPI = gpu.Search{
		What: "Open MPI's library", Hint: "install it or load its module", Variable: variable,
		Places: map[string][]string{
			"linux":  {"libmpi.so.40", "$OPAL_PREFIX/lib/libmpi.so.40", "$MPI_HOME/lib/libmpi.so.40", "$CONDA_PREFIX/lib/libmpi.so.40", "/usr/lib64/openmpi/lib/libmpi.so.40"},
			"darwin": {"libmpi.40.dylib", "$CONDA_PREFIX/lib/libmpi.40.dylib", "/opt/homebrew/lib/libmpi.40.dylib"},
		},
	}
	mpich = gpu.Search{
		What: "MPICH's library", Hint: "install it or load its module", Variable: variable,
		Places: map[string][]string{
			"linux":  {"libmpi.so.12", "$MPI_HOME/lib/libmpi.so.12", "$CONDA_PREFIX/lib/libmpi.so.12", "libmpich.so.12", "/usr/lib64/mpich/lib/libmpi.so.12"},
			"darwin": {"libmpi.12.dylib", "$CONDA_PREFIX/lib/libmpi.12.dylib", "/opt/homebrew/lib/libmpi.12.dylib"},
		},
	}
)

// A handle is an address to Open MPI and a 32-bit number to MPICH. Either way it takes one word of a call.
type handle uintptr

type status int32

type api struct {
	InitThread    func(argc, argv uintptr, required int32, provided *int32) status `c:"MPI_Init_thread"`
	Finalize      func() status
	CommRank      func(comm handle, rank *int32) status               `c:"MPI_Comm_rank"`
	CommSize      func(comm handle, size *int32) status               `c:"MPI_Comm_size"`
	ErrorString   func(code status, text *byte, length *int32) status `c:"MPI_Error_string"`
	Test          func(request *handle, done *int32, result *[8]int64) status
	Iallreduce    func(from, to *int64, count int32, elem, op, comm handle, request *handle) status
	Allreduce     func(from, to *byte, count int32, elem, op, comm handle) status
	ReduceScatter func(from, to *byte, count int32, elem, op, comm handle) status `c:"MPI_Reduce_scatter_block"`
	Allgather     func(from *byte, given int32, fromElem handle, to *byte, taken int32, toElem, comm handle) status
	Bcast         func(data *byte, count int32, elem handle, root int32, comm handle) status
}

// A World is all the processes of a job.
type World struct {
	Rank, Size int

	api             api
	isMPICH         bool
	comm, sum, min  handle
	elems           [ir.U8 + 1]handle
	given, returned []byte // see exchange
	dismiss         func() // see watch
}

const threadFunneled = 1

// Join loads the library that goes with the launcher, and meets the other ranks.
func Join(place launch.Place) (*World, error) {
	// UCX, under many a library, would take over the signals by which Go finds a nil pointer.
	os.Setenv("UCX_ERROR_SIGNALS", "")
	defer gpu.KeepSignals()()
	search := mpich
	if place.PMIx {
		search = openMPI
	}
	library, err := search.Open()
	if err != nil {
		return nil, err
	}
	w := &World{given: make([]byte, stageBytes), returned: make([]byte, stageBytes), dismiss: func() {}}
	if err := cmp.Or(library.Bind(&w.api, "MPI_"), w.findHandles(library)); err != nil {
		return nil, err
	}
	var provided, rank, size int32
	if err := w.check(w.api.InitThread(0, 0, threadFunneled, &provided)); err != nil {
		return nil, err
	}
	if err := w.check(cmp.Or(w.api.CommRank(w.comm, &rank), w.api.CommSize(w.comm, &size))); err != nil {
		return nil, err
	}
	if w.Rank, w.Size = int(rank), int(size); w.Rank != place.Rank || w.Size != cmp.Or(place.Size, w.Size) {
		return nil, fmt.Errorf("%s takes it for rank %d of %d, so it is not the launcher's library; set %s to the one that is, or give srun an --mpi that suits it",
			library.Path, w.Rank, w.Size, variable)
	}
	if place.Launcher == launch.MPICH {
		w.dismiss = watch(w.Rank)
	}
	return w, nil
}

func (w *World) findHandles(library *gpu.Library) error {
	_, err := library.Symbol("ompi_mpi_comm_world")
	w.isMPICH = err != nil
	for _, h := range []struct {
		to      *handle
		openMPI string
		mpich   handle
	}{
		{&w.comm, "comm_world", 0x44000000},
		{&w.min, "op_min", 0x58000002},
		{&w.sum, "op_sum", 0x58000003},
		{&w.elems[ir.U8], "byte", 0x4c00010d},
		{&w.elems[ir.I32], "int32_t", 0x4c000439},
		{&w.elems[ir.I64], "int64_t", 0x4c00083a},
		{&w.elems[ir.F32], "float", 0x4c00040a},
		{&w.elems[ir.F64], "double", 0x4c00080b},
	} {
		if *h.to = h.mpich; !w.isMPICH {
			address, err := library.Symbol("ompi_mpi_" + h.openMPI)
			if err != nil {
				return err
			}
			*h.to = handle(address)
		}
	}
	return nil
}

// Leave ends the use of the library, for good. Every rank must call it.
func (w *World) Leave() error {
	defer gpu.KeepSignals()()
	defer w.dismiss()
	if w.isMPICH {
		// MPICH 4.0 on UCX hangs if a rank answers another's request to disconnect before it has sent its own.
		// So the ranks get in step, and then all keep out of the library for a moment.
		if _, err := w.Min(0); err != nil {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
	return w.check(w.api.Finalize())
}

func (w *World) check(s status) error {
	if s == 0 {
		return nil
	}
	text, length := make([]byte, 4096), int32(0)
	w.api.ErrorString(s, &text[0], &length)
	return fmt.Errorf("MPI failed: %s (error %d)", bytes.TrimRight(text, "\x00"), s)
}
