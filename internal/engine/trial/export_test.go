package trial

import (
	"errors"

	"github.com/tinyrepl/tinyrepl/accel"
)

// Compare returns why a GPU fails the check of its results.
func Compare(gpu, cpu accel.Device) error {
	if v := compare(gpu, cpu); v.Outcome != passed {
		return errors.New(v.Reason)
	}
	return nil
}
