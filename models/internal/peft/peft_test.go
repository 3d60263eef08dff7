package peft

import (
	"encoding/json"
	"testing"

	_ "github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestWhichModulesAConfigChooses(t *testing.T) {
	const module = "model.layers.1.experts.0.q_proj"
	for keys, want := range map[string]bool{
		`"target_modules": ["q_proj"]`:                                                        true,
		`"target_modules": ["proj"]`:                                                          false,
		`"target_modules": "q_proj"`:                                                          false,
		`"target_modules": "(?P<all>.*)_proj"`:                                                true,
		`"target_modules": "all-linear", "exclude_modules": ["0.q_proj"]`:                     false,
		`"target_modules": ["q_proj"], "layers_to_transform": 1`:                              true,
		`"target_modules": ["q_proj"], "layers_to_transform": [0, 2]`:                         false,
		`"target_modules": ["q_proj"], "layers_to_transform": 0, "layers_pattern": "experts"`: true,
	} {
		c, err := parse([]byte(`{"peft_type": "LORA", ` + keys + `}`))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := c.adapts(module); got != want || err != nil {
			t.Errorf("%s gives %v, %v", keys, got, err)
		}
	}
}

func TestAConfigKeepsEachUpdatesScale(t *testing.T) {
	updates := map[string]Update{"a.q": {A: tensor.Zeros(3, 1), Scale: 16.0 / 3}, "b.a.q": {A: tensor.Zeros(2, 1), Scale: 8}, "q": {A: tensor.Zeros(3, 1), Scale: 0.5}}
	text, err := json.Marshal(NewConfig(updates))
	if err != nil {
		t.Fatal(err)
	}
	c, err := parse(text)
	for module, u := range updates {
		if got, bad := c.scale(module, u.A.Dim(0)); got != u.Scale || err != nil || bad != nil {
			t.Errorf("%s gives %s the scale %v, want %v: %v, %v", text, module, got, u.Scale, err, bad)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(`{"peft_type": "LORA", "r": 2, "target_modules": ["q"], "layers_to_transform": [0], "layers_pattern": "h", "rank_pattern": {"q": 2, "^a.*": 1}}`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse([]byte(text))
		if err != nil {
			return
		}
		if chosen, err := c.adapts("h.0.q"); chosen && err == nil {
			if scale, err := c.scale("h.0.q", 2); err == nil && scale != scale {
				t.Error("the scale is NaN")
			}
		}
	})
}
