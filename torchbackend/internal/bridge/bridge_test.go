package bridge

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unsafe"
)

// call makes a request with float32s as its memory.
func call(s *Server, name, args string, memory ...float32) string {
	request := fmt.Sprintf(`{"call": %q, "args": [%s]}`, name, args)
	return s.Call(request, unsafe.Pointer(unsafe.SliceData(memory)), 4*len(memory))
}

// handleIn returns the first handle in a reply, as an argument and as a number.
func handleIn(t *testing.T, reply string) (arg string, handle int64) {
	t.Helper()
	_, rest, _ := strings.Cut(reply, `"handle":`)
	if _, err := fmt.Sscanf(rest, "%d", &handle); err != nil {
		t.Fatalf("no handle in %s", reply)
	}
	return fmt.Sprintf(`{"handle": %d}`, handle), handle
}

func mustHold(t *testing.T, s *Server, x string, want ...float32) {
	t.Helper()
	got := make([]float32, len(want))
	if reply := call(s, "Store", `{"data": true}, `+x, got...); !slices.Equal(got, want) {
		t.Errorf("got %v and %s, want %v", got, reply, want)
	}
}

func TestCallsByName(t *testing.T) {
	var s Server
	reply := call(&s, "FromBytes", `"float32", {"data": true}, 1, 3`, 1, 2, 3)
	if want := `{"results":[{"handle":1,"dtype":"float32","shape":[1,3]}]}`; reply != want {
		t.Fatalf("got %s, want %s", reply, want)
	}
	fill, _ := handleIn(t, call(&s, "Fill", `{"float": "-inf"}`))
	x, _ := handleIn(t, call(&s, "Pad", `{"handle": 1}, [1, 0], `+fill))
	x, _ = handleIn(t, call(&s, "Clamp", x+`, null, 2`))
	mustHold(t, &s, x, float32(math.Inf(-1)), 1, 2, 2)

	s.Call(`{"call": "Seed", "args": [18446744073709551615], "release": [1, 2, 3, 4]}`, nil, 0)
	if len(s.held) != 0 {
		t.Errorf("%d handles are left", len(s.held))
	}
}

func TestEveryFailureIsAReply(t *testing.T) {
	var s Server
	call(&s, "Zeros", "2")
	for want, reply := range map[string]string{
		"cannot read the request":          s.Call("{", nil, 0),
		`no function or method "Frob"`:     call(&s, "Frob", ""),
		"Exp needs a tensor":               call(&s, "Exp", ""),
		"Exp needs *tensor.Tensor, not":    call(&s, "Exp", "3"),
		"Exp takes 0 arguments, not 1":     call(&s, "Exp", `{"handle": 1}, 2`),
		"handle 9 was released":            call(&s, "Exp", `{"handle": 9}`),
		"not an integer of 64 bits":        call(&s, "Zeros", "18446744073709551616"),
		"is not a float, a handle or data": call(&s, "Zeros", "{}"),
		"Cast needs tensor.DType":          call(&s, "Cast", `{"handle": 1}, "complex64"`),
		"Reshape: ":                        call(&s, "Reshape", `{"handle": 1}, 3`),
		"do not take 4 bytes":              call(&s, "Store", `{"data": true}, {"handle": 1}`, 0),
	} {
		var got struct{ Error string }
		if err := json.Unmarshal([]byte(reply), &got); err != nil || !strings.Contains(got.Error, want) {
			t.Errorf("got %s, want an error with %q", reply, want)
		}
	}
}

func TestReplayTracesOnlyAtFirst(t *testing.T) {
	var s Server
	traces := 0
	s.Tracer = func(reply string) int64 {
		traces++
		x, _ := handleIn(t, reply)
		y, _ := handleIn(t, call(&s, "Square", x))
		_, handle := handleIn(t, call(&s, "Bundle", y))
		return handle
	}
	function, _ := handleIn(t, call(&s, "JIT", ""))
	for i := float32(0); i < 7; i++ {
		x, _ := handleIn(t, call(&s, "FromBytes", `"float32", {"data": true}`, i))
		y, _ := handleIn(t, call(&s, "Replay", function+", "+x))
		mustHold(t, &s, y, i*i)
	}
	if traces != 2 {
		t.Errorf("7 calls made %d traces, not those of the first two", traces)
	}

	s.Tracer = func(string) int64 { return 0 }
	if reply := call(&s, "Replay", function); !strings.Contains(reply, "the traced function failed") {
		t.Errorf("got %s", reply)
	}
}
