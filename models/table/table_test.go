package table_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/datasets"
	_ "github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/models/table"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// visits returns rows whose column busy is told by the weekday and by whether the size is missing, and whose column coin by nothing.
func visits(t *testing.T, label string) *table.Data {
	text, random := "day,size,town,busy,coin\n", rand.New(rand.NewPCG(1, 2))
	for range 320 {
		day, size := time.Date(2024, 1, random.IntN(700), 0, 0, 0, 0, time.UTC), fmt.Sprintf("%.3f", random.NormFloat64())
		if random.IntN(4) == 0 {
			size = ""
		}
		busy := day.Weekday() == time.Saturday || day.Weekday() == time.Sunday || size == ""
		text += fmt.Sprintf("%s,%s,town%c,%t,%d\n", day.Format("02/01/2006"), size, 'a'+random.IntN(4), busy, random.IntN(2))
	}
	path := filepath.Join(t.TempDir(), "visits.csv")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return must(table.ReadData(path, table.Columns{Label: label, Features: []string{"day", "size", "town"}}))
}

func fit(t *testing.T, run *train.Run, d *table.Data, epochs int) (*table.Model, table.Score) {
	tensor.Seed(1)
	m, score, err := table.Fit(run, d, table.Settings{Epochs: epochs})
	if err != nil {
		t.Fatal(err)
	}
	return m, score
}

func newRun(t *testing.T) *train.Run {
	return &train.Run{Path: filepath.Join(t.TempDir(), "table.safetensors"), Every: time.Hour}
}

func TestDatesAndGapsAreLearntFrom(t *testing.T) {
	run := newRun(t)
	trained, score := fit(t, run, visits(t, "busy"), 12)
	if score.Accuracy < 0.98 {
		t.Errorf("the accuracy is %v", score.Accuracy)
	}
	rows := []datasets.Record{
		{"day": "02/03/2025", "size": 0.5, "town": "towna"}, // a Sunday, where the third of February is a Monday
		{"day": time.Date(2025, 2, 3, 0, 0, 0, 0, time.UTC), "size": 0, "town": "unknown", "other": []string{"x"}},
		{"day": "2025-02-03", "size": nil, "town": "townb"},
	}
	loaded, want := must(table.Load(run.Path)), must(trained.Predict(t.Context(), rows...))
	for i, label := range []string{"true", "false", "true"} {
		if p := want[i]; p[0].Label != label || math.Abs(p[0].Score+p[1].Score-1) > 1e-5 {
			t.Errorf("row %d gets %v, want %s", i, p, label)
		}
	}
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if got, err := loaded.Predict(t.Context(), rows...); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("the loaded model gives %v, %v, want %v", got, err, want)
			}
		})
	}
	all.Wait()

	for cause, row := range map[string]datasets.Record{
		`no column "size"`:   {"day": nil, "town": nil},
		`"soon" is no date`:  {"day": "soon", "size": 1, "town": nil},
		"trained on numbers": {"day": nil, "size": "large", "town": nil},
	} {
		if _, err := loaded.Predict(t.Context(), row); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("the error is %v, not of %s", err, cause)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := loaded.Predict(ctx, rows...); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

func TestNoiseIsNotLearnt(t *testing.T) {
	data := visits(t, "coin")
	m, score := fit(t, newRun(t), data, 30)
	if surest := m.Network.Forward(data.X).Max().Item(); surest > 0.8 || score.Accuracy > 0.62 {
		t.Errorf("the greatest probability is %v, and the accuracy %v", surest, score.Accuracy)
	}
}

func TestAResumedRunEndsAsAWholeOne(t *testing.T) {
	data, whole, resumed := visits(t, "busy"), newRun(t), newRun(t)
	_, want := fit(t, whole, data, 3)
	resumed.Resume = true
	if err := os.WriteFile(resumed.Path, must(os.ReadFile(whole.Path)), 0o666); err != nil {
		t.Fatal(err)
	}
	if _, got := fit(t, resumed, data, 3); got != want {
		t.Errorf("the score is %v, want %v", got, want)
	}
	if _, more := fit(t, resumed, data, 8); more.Accuracy < want.Accuracy || must(state.Open(resumed.Path)).Metadata["tinyrepl.step"] != "80" {
		t.Errorf("after more epochs the score is %v, from %v", more, want)
	}
}

// The last release wrote houses.safetensors and gave these answers. It must never be written anew.
func TestAReleasedCheckpointPredictsAndResumes(t *testing.T) {
	rows, _, err := must(table.Load("testdata/houses.safetensors")).PredictFile(t.Context(), "testdata/houses.csv")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range map[int]float64{0: 44.75433, 1: 128.0999, 7: 177.2935} {
		if got := rows[i][0]; got.Label != "price" || math.Abs(got.Score-want) > 1e-3 {
			t.Errorf("row %d gets %v, want %v", i, got, want)
		}
	}
	run := newRun(t)
	if run.Resume = true; os.WriteFile(run.Path, must(os.ReadFile("testdata/houses.safetensors")), 0o666) != nil {
		t.Fatal("cannot copy the checkpoint")
	}
	data := must(table.ReadData("testdata/houses.csv", table.Columns{Target: "price", Features: []string{"area", "site"}}))
	if _, score := fit(t, run, data, 25); math.Abs(score.MeanAbsoluteError-6.40496) > 1e-2 {
		t.Errorf("the score is %v", score)
	}
}
