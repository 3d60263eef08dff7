package lm

import (
	"regexp"
	"testing"

	"github.com/tinyrepl/tinyrepl/models/schema"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestTextsAreHeldToASchema(t *testing.T) {
	s := must(schema.Compile([]byte(`{"type": "array", "prefixItems": [{"enum": ["a , b", "é"]}, {"type": "boolean"}], "minItems": 2, "items": false}`)))
	valid := regexp.MustCompile(`^\s*\[\s*"(a , b|é)",\s*(true|false)\s*\]$`)
	m := tiny("llama.gguf")
	tensor.Seed(1)
	for range 4 {
		if text := must(m.Generate("the cat", Schema(s), Temperature(2))); !valid.MatchString(text) {
			t.Errorf("the text is %q", text)
		}
	}
}
