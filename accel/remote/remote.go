// Package remote uses a device of another machine: "remote:HOST" is the default device of the machine that `ssh HOST` reaches,
// and "remote:HOST/cuda:1" one of its others.
//
// It runs the ssh on the PATH, and there `tinyrepl lend`, which is [Serve]. The two talk over the standard input and output of ssh,
// and open no port. Graphs are compiled to kernel IR here, for the far device's target, and that device makes code of the IR.
//
// Writes, copies and launches are streamed: nothing waits for them, and the far side does them in order. If one fails there, it ends
// the link with the cause, so nothing can be read that depends on it. Reads, waits and compilations take a round trip each.
// An allocation is streamed as long as the far side holds memory in reserve for it, and otherwise waits, so that a lack of memory
// is an error of that allocation alone.
package remote

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/tinyrepl/tinyrepl/accel"
)

func init() {
	accel.RegisterRemote(func(address string) (func() (accel.Device, error), error) {
		host, name, err := parseAddress(address)
		return func() (accel.Device, error) { return open(host, name) }, err
	})
}

// parseAddress splits HOST/DEVICE. The device is empty for the machine's default.
// The host is an argument of ssh, which may paste it into a ProxyCommand, so it may hold nothing that a shell or ssh would obey.
func parseAddress(address string) (host, device string, _ error) {
	host, device, named := strings.Cut(address, "/")
	machine := host[strings.LastIndex(host, "@")+1:]
	for _, r := range host {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-+@:%", r) {
			return "", "", fmt.Errorf("a host's name cannot have %q; give the machine an alias in ~/.ssh/config", r)
		}
	}
	switch {
	case machine == "" || named && device == "":
		return "", "", errors.New("write remote:HOST, or remote:HOST/cuda:1")
	case host[0] == '-' || machine[0] == '-':
		return "", "", errors.New("a host's name cannot start with a dash; options of ssh belong in ~/.ssh/config")
	case strings.Count(machine, ":") == 1:
		return "", "", fmt.Errorf("%q is not a host; a port belongs in ~/.ssh/config, and a device follows a slash, as in remote:HOST/cuda:1", host)
	case strings.HasPrefix(device, "remote:"):
		return "", "", errors.New("to reach a machine through another, use ProxyJump in ~/.ssh/config")
	}
	_, _, err := accel.ParseName(device)
	return host, device, err
}
