package repl

import "testing"

func TestAModelShowsItsSummary(t *testing.T) {
	s := newSession(t)
	expect(t, s, "type Net struct{ head *nn.Linear }", "")
	for _, model := range []string{"nn.Sequential{nn.NewLinear(2, 3), nn.ReLU()}", "&Net{nn.NewLinear(2, 3)}", "nn.NewLinear(2, 3)", "nn.NewLSTMCell(2, 3)"} {
		expect(t, s, model, shown(t, s, "fmt.Print(nn.Summary("+model+"));"))
	}
	expect(t, s, `"0x1"`, "0x1\n")
}
