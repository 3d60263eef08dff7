// Libtiny is the C interface to tensors, to be built with -buildmode=c-shared. Package bridge describes
// the requests and replies. Any thread may call it.
//
// The Python package tinyrepl_torch calls it. There, storage.py gives PyTorch storages that each hold a Go tensor, the folder
// ops is the table of ops, and plan.py runs a graph of torch.compile through that table inside a frozen jit.New. A new op is
// one entry in the table, from which its in-place and out= forms follow. PyTorch's decompositions supply the others.
package main

/*
#include <stdint.h>
#include <stdlib.h>

typedef int64_t (*tiny_tracer)(const char *reply);

static inline int64_t run_tracer(tiny_tracer tracer, const char *reply) { return tracer(reply); }
*/
import "C"

import (
	"unsafe"

	"github.com/tinyrepl/tinyrepl/torchbackend/internal/bridge"
)

var server bridge.Server

// tiny_call answers a request, which may refer to the size bytes at data. It keeps no hold on those.
// The caller gives the reply to tiny_free.
//
//export tiny_call
func tiny_call(request *C.char, data unsafe.Pointer, size C.size_t) *C.char {
	return C.CString(server.Call(C.GoString(request), data, int(size)))
}

//export tiny_free
func tiny_free(reply *C.char) { C.free(unsafe.Pointer(reply)) }

// tiny_set_tracer sets the body of every jitted function, and must come before any other call.
// The tracer runs on the thread that called Replay. Go serves the calls that it makes there on the
// goroutine of that Replay, which is how the engine knows that they belong to the trace.
//
//export tiny_set_tracer
func tiny_set_tracer(tracer C.tiny_tracer) {
	server.Tracer = func(reply string) int64 {
		text := C.CString(reply)
		defer C.free(unsafe.Pointer(text))
		return int64(C.run_tracer(tracer, text))
	}
}

func main() {}
