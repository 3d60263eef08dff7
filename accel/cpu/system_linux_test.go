package cpu

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestTheLeastLimitAboveTheProcessCounts(t *testing.T) {
	for name, c := range map[string]struct {
		groups string
		limits map[string]string
		want   int64
	}{
		"none":      {"0::/user\n", map[string]string{"user/memory.max": "max\n", "other/memory.max": "5\n"}, math.MaxInt64},
		"container": {"0::/\n", map[string]string{"memory.max": "700\n"}, 700},
		"nested":    {"0::/job/step/task\n", map[string]string{"job/memory.max": "300\n", "job/step/memory.max": "500\n"}, 300},
		"version 1": {"5:cpu:/a\n4:memory:/b\n0::/\n", map[string]string{"memory/a/memory.limit_in_bytes": "1\n", "memory/b/memory.limit_in_bytes": "200\n"}, 200},
		"hidden":    {"4:memory:/docker/1f\n", map[string]string{"memory/memory.limit_in_bytes": "900\n"}, 900},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for file, text := range c.limits {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupMemory(root); got != c.want {
			t.Errorf("%s: the limit is %d, not %d", name, got, c.want)
		}
	}
}
