package qcom

import "testing"

func TestAdrenosAreKnownByName(t *testing.T) {
	for model, want := range map[string]bool{
		"QUALCOMM Adreno(TM) 740, QUALCOMM Snapdragon(TM)": true, "FD630, rusticl": true, "Mali-G610, ARM Platform": false, "gfx1100, AMD": false,
	} {
		if isAdreno(model) != want {
			t.Errorf("%s: got %v", model, !want)
		}
	}
}
