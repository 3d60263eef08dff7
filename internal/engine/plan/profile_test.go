package plan_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/profile"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// launchesOf returns the launches of some work that have arithmetic in them.
func launchesOf(work func()) (launches []profile.Launch) {
	p := new(profile.Profile)
	defer profile.Listen(p)()
	work()
	for _, plan := range p.Plans {
		launches = append(launches, plan.Launches...)
	}
	return slices.DeleteFunc(launches, func(l profile.Launch) bool { return l.Flops == 0 })
}

// siteAbove returns the site of an op on the line before the call.
func siteAbove(op string) string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprintf("profile_test.go:%d %s", line-1, op)
}

func TestAProfileCountsWorkAndNamesLines(t *testing.T) {
	check := func(t *testing.T) {
		x, w := tensor.Ones(8, 16).Realize(), tensor.Ones(16, 32).Realize()
		for range 2 { // the second time, the plan is known
			first := launchesOf(func() { x.MatMul(w).Realize() })
			sites := []string{siteAbove("MatMul")}
			second := launchesOf(func() { x.MatMul(w).Realize() })
			sites = append(sites, siteAbove("MatMul"))
			for i, l := range slices.Concat(first, second) {
				if l.Site != sites[i] || l.Flops != 2*8*16*32 || l.Bytes != 4*(8*16+16*32+8*32) || l.Floor <= 0 || len(first)+len(second) != 2 {
					t.Errorf("the launch of %s is %+v", sites[i], l)
				}
			}
		}
	}
	devices.Each(t, check)
	if os.Getenv("TINY_TEST_GPUS") != "" {
		devices.EachGPU(t, check)
	}
}

func TestAGradientHasTheLineOfItsOp(t *testing.T) {
	x, w := tensor.Ones(8, 16).Realize(), tensor.Ones(16, 32).Realize().SetRequiresGrad(true)
	var want string
	step := jit.New(func(seed *tensor.Tensor) *tensor.Tensor {
		y := x.MatMul(w)
		want = siteAbove("MatMul backward")
		return tensor.VJP(y, seed, w)[0]
	})
	seed := tensor.Ones(8, 32).Realize()
	if got := launchesOf(func() { step(seed) }); len(got) != 1 || got[0].Site != want {
		t.Errorf("got %+v, want %s", got, want)
	}
	for range 4 { // these trace it again, without sites, and must find it the same
		step(seed)
	}
	if site := (*handle.Var)(x.Exp()).Peek().Site(); site != 0 {
		t.Errorf("a node has the site %s while no profile is taken", profile.Describe(site))
	}
}

func TestAProfilesFilesAreWholeAfterEachRun(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	x := tensor.Ones(40).Realize()
	defer profile.Listen(&profile.Files{Dir: dir, Failed: func(err error) { t.Error(err) }})()
	for runs := 1; runs <= 4; runs++ {
		x.Exp().Realize()
		var events []struct{ Ph, Name string }
		trace, _ := os.ReadFile(filepath.Join(dir, "trace.json"))
		if err := json.Unmarshal(trace, &events); err != nil || len(events) != 2+runs || events[1+runs].Ph != "X" || events[1+runs].Name != "map_40" {
			t.Fatalf("after %d runs: %v in %s", runs, err, trace)
		}
	}
	files, _ := filepath.Glob(filepath.Join(dir, "plan-*"))
	if len(files) != 2 {
		t.Fatalf("the files are %q", files)
	}
	picture, _ := os.ReadFile(files[0])
	if err := xml.Unmarshal(picture, new(struct{})); err != nil || !strings.Contains(string(picture), "map_40") {
		t.Errorf("%v in %s", err, picture)
	}
	if table, _ := os.ReadFile(files[1]); !strings.Contains(string(table), "100.0%      4") {
		t.Errorf("the table is\n%s", table)
	}
}

func TestAProfileThatCannotBeWrittenSaysSoOnce(t *testing.T) {
	failures := 0
	defer profile.Listen(&profile.Files{Dir: filepath.Join(os.Args[0], "under a file"), Failed: func(error) { failures++ }})()
	if sum := tensor.Ones(40).Sum().Item() + tensor.Ones(2).Sum().Item(); sum != 42 || failures != 1 {
		t.Errorf("the sum is %v, after %d failures", sum, failures)
	}
}
