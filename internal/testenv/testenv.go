// Package testenv sets up the process for this module's tests, and lets them step aside when the machine
// lacks something that they need. Every test binary that computes imports it.
package testenv

import (
	"os"
	"testing"
)

// A test's results must not depend on the machine, so it gets a GPU only by asking.
// That keeps float32's precision, and the compiler checks its work after each pass. Processes that a test starts inherit all three.
func init() {
	for name, value := range map[string]string{"TINY_DEVICE": "cpu", "TINY_TF32": "0", "TINY_VERIFY": "1"} {
		if os.Getenv(name) == "" {
			if err := os.Setenv(name, value); err != nil {
				panic(err)
			}
		}
	}
}

// Missing skips the test for the given reason. It fails the test instead when TINY_REQUIRE_ALL
// is set, as it is in CI, which installs everything that the tests use.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("TINY_REQUIRE_ALL") != "" {
		t.Fatalf("TINY_REQUIRE_ALL is set, but: %s", reason)
	}
	t.Skip(reason)
}
