package tensor

import "testing"

func TestObserveRetainsWhatItIsShown(t *testing.T) {
	shown, unseen, calls := New([]float32{1, 2}).Mul(2), New([]float32{3, 4}).Mul(2), 0
	Observe(func() { calls++ }, shown)
	if got := shown.Add(unseen).Sum().Item(); got != 20 || calls != 1 || !shown.IsRealized() || unseen.IsRealized() {
		t.Errorf("got %v after %d calls; stored are the shown one: %v, and the other: %v", got, calls, shown.IsRealized(), unseen.IsRealized())
	}
}
