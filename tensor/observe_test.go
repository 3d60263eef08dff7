package tensor

import "testing"

func TestObserveRetainsWhatItIsShown(t *testing.T) {
	shown, unseen, calls := New([]float32{1, 2}).Mul(2), New([]float32{3, 4}).Mul(2), 0
	Observe(func() { calls++ }, shown)
	if got := shown.Add(unseen).Sum().Item(); got != 20 || calls != 1 || !shown.IsRealized() || unseen.IsRealized() {
		t.Errorf("got %v after %d calls; stored are the shown one: %v, and the other: %v", got, calls, shown.IsRealized(), unseen.IsRealized())
	}
}

func TestGuardSeesWhatIsUsed(t *testing.T) {
	used, measured, mode := Ones(2), Ones(2), new(Switch)
	outer, inner := map[any]bool{}, map[any]bool{}
	Guard(func(x any) { outer[x] = true }, func() {
		Guard(func(x any) { inner[x] = true }, func() { used.Add(measured.Size()) })
		mode.On()
	})
	if measured.Neg(); !outer[used] || !inner[used] || !outer[mode] || inner[mode] || outer[measured] {
		t.Errorf("the outer saw %d things, and the inner %d, but not the right ones", len(outer), len(inner))
	}
}
