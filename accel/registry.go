package accel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A BackEnd drives one family of GPUs.
type BackEnd struct {
	Name string
	// List describes the devices in the order of their numbers, or says what is missing and how to get it.
	// With several drivers it may do both.
	List func() ([]Info, error)
	Open func(index int) (Device, error)
	// Likely says, without loading a library, whether the machine may have such a GPU.
	// If it is nil, the back end is used only when asked for by name.
	Likely func() bool
}

// ErrDriver is in the error of a List whose driver is there but does not work, as opposed to a machine that has no such GPU.
var ErrDriver = errors.New("the driver cannot be used")

// ErrStatic is in the error of whatever needs a shared library, in a program that can load none.
var ErrStatic = errors.New("this program was built with -tags static, and loads no shared library")

// An Info describes a device.
type Info struct {
	Model    string
	Memory   int64  // in bytes; 0 if unknown
	Emulated bool   // the CPU does the work
	Driver   string // tells its driver and compiler from other releases
}

// preference lists the back ends from best to worst: a vendor's own before those that drive anything.
var preference = []string{"cuda", "amd", "metal", "qcom", "opencl", "webgpu"}

var (
	mu       sync.Mutex
	backEnds = map[string]BackEnd{}
)

// remoteKind starts the name of another machine's device, in which an address takes the place of the number.
const remoteKind = "remote"

// findRemote is set only by an init function.
var findRemote func(address string) (open func() (Device, error), _ error)

// RegisterRemote makes names such as "remote:HOST" known. find checks what follows the colon, and connects to nothing.
func RegisterRemote(find func(address string) (open func() (Device, error), _ error)) {
	findRemote = find
}

// A Link is a Device that lies on another machine.
type Link interface {
	// Err returns why the link is lost, or nil. It stays lost, with all that was on it, and [Open] makes another.
	Err() error
	// Identity describes the far hardware, and the settings that change its speed.
	Identity() string
}

// Register makes a name known for devices that are not listed. open returns the one of the given number.
func Register(name string, open func(index int) (Device, error)) {
	RegisterGPU(BackEnd{Name: name, Open: open})
}

// RegisterGPU makes a back end known. It calls none of its functions.
func RegisterGPU(b BackEnd) {
	mu.Lock()
	defer mu.Unlock()
	backEnds[b.Name] = b
}

// GPUs returns the back ends for GPUs, the best first.
func GPUs() (list []BackEnd) {
	mu.Lock()
	defer mu.Unlock()
	for _, name := range preference {
		if b := backEnds[name]; b.List != nil {
			list = append(list, b)
		}
	}
	return list
}

// RealDevices returns the names of the devices that are not emulated.
func (b BackEnd) RealDevices() (names []string) {
	found, _ := b.List() // opening a device reports the error
	for i, info := range found {
		if !info.Emulated {
			names = append(names, b.DeviceName(i))
		}
	}
	return names
}

// DeviceName returns the usual name of the device with a number.
func (b BackEnd) DeviceName(index int) string {
	if index == 0 {
		return b.Name
	}
	return fmt.Sprint(b.Name, ":", index)
}

// ParseName returns the back end and the number in a name such as "cpu" or "cuda:1".
func ParseName(name string) (kind string, index int, _ error) {
	kind, number, numbered := strings.Cut(name, ":")
	index, err := strconv.Atoi(number)
	if numbered && (err != nil || index < 0 || strconv.Itoa(index) != number) {
		return "", 0, fmt.Errorf("device %q: %q is not a device number", name, number)
	}
	return kind, index, nil
}

// UsualName returns a name without the number 0 at its end: "cuda" for "cuda:0". It leaves a host's address, such as "remote:fe80::0", as it is.
func UsualName(name string) string {
	if usual, ok := strings.CutSuffix(name, ":0"); ok {
		if kind := usual[strings.LastIndexAny(usual, ",/")+1:]; kind != remoteKind && !strings.Contains(kind, ":") {
			return usual
		}
	}
	return name
}

// Open opens the device with a name.
func Open(name string) (Device, error) {
	open, err := find(name)
	if err != nil {
		return nil, err
	}
	device, err := open()
	if err != nil {
		return nil, fmt.Errorf("device %q: %w", name, err)
	}
	return device, nil
}

// find returns what opens a device that exists, or that only another machine can know of.
func find(name string) (open func() (Device, error), err error) {
	if kind, address, _ := strings.Cut(name, ":"); kind == remoteKind && findRemote != nil {
		if open, err = findRemote(address); err != nil {
			return nil, fmt.Errorf("device %q: %w", name, err)
		}
		return open, nil
	}
	kind, index, err := ParseName(name)
	if err != nil {
		return nil, err
	}
	mu.Lock()
	b, known := backEnds[kind], slices.Sorted(maps.Keys(backEnds))
	mu.Unlock()
	if b.Open == nil {
		if findRemote != nil {
			known = append(known, remoteKind+":HOST")
		}
		return nil, fmt.Errorf("there is no device %q; this build has %s", name, strings.Join(known, ", "))
	}
	if b.List != nil {
		if found, err := b.List(); index >= len(found) {
			err = cmp.Or(err, fmt.Errorf("the machine has %d of that kind, numbered from 0", len(found)))
			return nil, fmt.Errorf("device %q: %w", name, err)
		}
	}
	return func() (Device, error) { return b.Open(index) }, nil
}
