package cachedir

import (
	"os/user"
	"testing"
)

func TestExpand(t *testing.T) {
	for _, name := range []string{"HOME", "USERPROFILE", "DISK"} {
		t.Setenv(name, "/d")
	}
	for path, want := range map[string]string{
		"~": "/d", "~/a/~": "/d/a/~", "$DISK/${DISK}x": "/d//dx", "$NOT_SET/${NOT_SET}/$": "$NOT_SET/${NOT_SET}/$", "~no one/a": "~no one/a",
	} {
		if got := Expand(path); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestHomeWithoutTheVariable(t *testing.T) {
	want := ""
	if account, err := user.Current(); err == nil {
		want = account.HomeDir
	}
	t.Setenv("HOME", "")
	t.Setenv("USERPROFILE", "")
	if got := Home(); got != want {
		t.Errorf("the home is %q, want %q", got, want)
	}
}
