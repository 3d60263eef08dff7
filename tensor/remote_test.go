package tensor

import (
	"slices"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/far"
)

func init() { far.LendIfAsked() }

func TestOpsBehindSSHD(t *testing.T) {
	devices.NeedSpeed(t)
	devices.Use(t, far.BehindSSHD(t, 0).Device+"/cpu")
	var running sync.WaitGroup // all at once, however few the cores, so that their round trips overlap
	start := func(name string, rows []row, answers map[string]answer) {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				for some := range slices.Chunk(rows, 8) {
					checkRows(t, some, answers)
				}
			})
		})
	}
	answers := loadAnswers(t, answersFile)
	start("host", hostRows, loadAnswers(t, hostAnswersFile))
	for _, family := range opTable {
		start(family.name, family.rows, answers)
	}
	running.Wait()
}
