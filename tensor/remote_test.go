package tensor

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/far"
)

func init() { far.LendIfAsked() }

func TestOpsBehindSSHD(t *testing.T) {
	devices.NeedSpeed(t)
	devices.Use(t, far.BehindSSHD(t, 0).Device+"/cpu")
	answers, hostAnswers := loadAnswers(t, answersFile), loadAnswers(t, hostAnswersFile)
	for _, family := range opTable {
		t.Run(family.name, func(t *testing.T) {
			t.Parallel()
			for rows := range slices.Chunk(family.rows, 8) {
				checkRows(t, rows, answers)
			}
		})
	}
	for rows := range slices.Chunk(hostRows, 8) {
		checkRows(t, rows, hostAnswers)
	}
}
