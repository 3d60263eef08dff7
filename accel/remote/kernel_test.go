package remote

import (
	"bytes"
	"encoding/gob"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func throughGob[T any](t testing.TB, value T) (received T) {
	var wire bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&wire).Encode(value), gob.NewDecoder(&wire).Decode(&received)); err != nil {
		t.Fatal(err)
	}
	return received
}

// stayHere lists the fields that no back end reads.
var stayHere = []string{"Kernel.hash", "Instr.block", "Instr.users", "Instr.nextUser", "Instr.depth", "Instr.number", "Instr.used"}

// fill gives a value other than zero to every field under v. Pointers to instructions and buffers come from shared, by their type.
func fill(t *testing.T, v reflect.Value, shared map[reflect.Type]any) {
	switch {
	case shared[v.Type()] != nil:
		v.Set(reflect.ValueOf(shared[v.Type()]))
	case v.CanInt():
		v.SetInt(3)
	case v.CanUint():
		v.SetUint(2)
	case v.CanFloat():
		v.SetFloat(1.5)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString("text")
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), shared)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			fill(t, v.Index(i), shared)
		}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if name := v.Type().Name() + "." + field.Name; field.IsExported() {
				fill(t, value, shared)
			} else if !slices.Contains(stayHere, name) {
				t.Errorf("the field %s would not reach the far side; export it, or list it in stayHere", name)
			}
		}
	default:
		t.Errorf("a %v may not reach the far side", v.Type())
	}
}

func filled[T any](t *testing.T, shared ...any) *T {
	byType, value := map[reflect.Type]any{}, new(T)
	for _, s := range shared {
		byType[reflect.TypeOf(s)] = s
	}
	fill(t, reflect.ValueOf(value).Elem(), byType)
	return value
}

func TestEveryFieldOfATargetArrives(t *testing.T) {
	sent := reply{Offer: filled[offer](t)}
	if received := throughGob(t, sent); !reflect.DeepEqual(received, sent) {
		t.Errorf("%+v has become %+v", sent.Offer, received.Offer)
	}
}

func TestEveryFieldOfAKernelArrives(t *testing.T) {
	buffer, operand := filled[ir.Buffer](t), new(ir.Instr)
	full := filled[ir.Instr](t, buffer, operand)
	full.Body = []*ir.Instr{{Args: []*ir.Instr{full}, Body: []*ir.Instr{{ID: 7}}}, {Unit: full.Unit}}
	k := filled[ir.Kernel](t, buffer, operand)
	k.Params, k.Locals = []*ir.Buffer{{Size: 9}}, []*ir.Buffer{buffer}
	k.Body, k.NumVals = []*ir.Instr{operand, full, {Buffer: k.Params[0]}}, 6

	got, err := throughGob(t, flatten(k)).kernel()
	if err != nil || !reflect.DeepEqual(got, k) {
		t.Fatalf("the kernel has become another, or %v", err)
	}
	// Back ends compare these by their addresses, so a copy would not do.
	for field, value := range reflect.ValueOf(got.Body[1]).Elem().Fields() {
		if !field.IsExported() || field.Name == "Body" {
			continue
		}
		if value.Kind() == reflect.Slice {
			value = value.Index(0)
		}
		if value.Kind() == reflect.Pointer && !slices.Contains([]any{got.Locals[0], got.Body[0], got.Body[1].Body[1].Unit}, value.Interface()) {
			t.Errorf("Instr.%s points to a copy; flatten must number it", field.Name)
		}
	}
}

// increment returns a kernel that adds 1 to a word.
func increment() *ir.Kernel {
	b := ir.NewBuilder("increment", ir.Target{})
	word := b.Declare(ir.Buffer{Elem: ir.U32, Size: 1, Written: true})
	b.Tasks(1, 0, func(task *ir.Instr) {
		at := ir.Address{Buffer: word, Index: task}
		b.Store(at, b.Do(ir.Add, b.Load(at), b.Int(ir.U32, 1)))
	})
	return b.Finish(1)
}

func TestAChangedKernelIsRefused(t *testing.T) {
	flat := throughGob(t, flatten(increment()))
	flat.Instrs[0].Plain.Bits++
	if _, err := flat.kernel(); !errors.Is(err, errDamaged) {
		t.Errorf("the error is %v", err)
	}
}
