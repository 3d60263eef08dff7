package serve

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/models/schema"
)

var answers = flag.Int("answers", 10, "how many TestARealModelKeepsToSchemas samples")

var schemas = []struct{ question, schema string }{
	{"Invent a person.", `{"type": "object", "properties": {"name": {"type": "string", "maxLength": 20}, "age": {"type": "integer", "minimum": 0, "maximum": 120}}, "required": ["name", "age"], "additionalProperties": false}`},
	{"Is 'a fine film' positive?", `{"enum": ["positive", "negative", "très mitigé", null]}`},
	{"List some fruits.", `{"type": "array", "items": {"type": "string", "minLength": 2, "maxLength": 12}, "minItems": 2, "maxItems": 4}`},
	{"Where is Paris?", `{"type": "array", "prefixItems": [{"type": "number", "minimum": -90, "maximum": 90}, {"type": "number", "exclusiveMinimum": -180, "maximum": 180}], "minItems": 2, "items": false}`},
	{"Invent an order.", `{"type": "object", "properties": {"code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"}, "day": {"type": "string", "format": "date"}, "paid": {"type": "boolean"}}, "required": ["code", "day"]}`},
	{"Describe a small tree.", `{"$ref": "#/$defs/t", "$defs": {"t": {"type": "object", "properties": {"value": {"type": "integer"}, "children": {"type": "array", "items": {"$ref": "#/$defs/t"}, "maxItems": 2}}, "required": ["value"], "additionalProperties": false}}}`},
	{"Describe a shape.", `{"oneOf": [{"type": "object", "properties": {"kind": {"const": "circle"}, "radius": {"type": "number"}}, "required": ["kind", "radius"]}, {"type": "object", "properties": {"kind": {"const": "square"}, "side": {"type": "integer"}}, "required": ["kind", "side"]}]}`},
	{"Count the letters of 'cat'.", `{"type": "object", "additionalProperties": {"type": "integer"}}`},
	{"Invent a user.", `{"type": "object", "properties": {"mail": {"anyOf": [{"type": "string", "format": "email"}, {"type": "null"}]}, "home": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}}, "required": ["mail", "home"]}`},
	{"Quote a greeting in Japanese.", `{"type": "string", "maxLength": 30}`},
}

// keepsToSchemas samples answers, eight at once. Each must be valid by a library of its own, or else say that its tokens ran out.
func keepsToSchemas(s running, model string, count, tokens int) {
	var group sync.WaitGroup
	replies, slots := make([]reply, count), make(chan bool, 8)
	for i := range replies {
		slots <- true
		group.Go(func() {
			defer func() { <-slots }()
			c := schemas[i%len(schemas)]
			replies[i] = s.post(chats, `{"model": %q, "messages": [{"role": "user", "content": %q}], "temperature": 1, "seed": %d, "max_tokens": %d,
				"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": %s}}}`, model, c.question+" Answer in JSON.", i, tokens, c.schema)
		})
	}
	group.Wait()
	valid := 0
	for i, r := range replies {
		got := as[completion](s.t, r)
		if got.Choices[0].Finish == "length" && got.Usage.Completion == tokens {
			continue
		}
		compiler, name := jsonschema.NewCompiler(), fmt.Sprint("urn:schema:", i)
		compiler.AssertFormat()
		check(compiler.AddResource(name, must(jsonschema.UnmarshalJSON(strings.NewReader(schemas[i%len(schemas)].schema)))))
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(got.Choices[0].Message.Content))
		if err == nil {
			err = compiler.MustCompile(name).Validate(value)
		}
		if err != nil || got.Choices[0].Finish != "stop" {
			s.t.Errorf("answer %d is %s: %v", i, got.gist(), err)
			continue
		}
		valid++
	}
	if s.t.Logf("%d of %d answers are valid; any that were not reported ran out of their %d tokens", valid, count, tokens); valid < count/3 {
		s.t.Error("too few answers came to an end")
	}
}

func TestARandomModelKeepsToSchemas(t *testing.T) {
	keepsToSchemas(start(t, Config{}), "chat", 10, 150)
}

// For more: TINY_TEST_MODELS=1 go test ./models/serve -v -run RealModel -answers 200
func TestARealModelKeepsToSchemas(t *testing.T) {
	if os.Getenv("TINY_TEST_MODELS") == "" {
		testenv.Missing(t, "TINY_TEST_MODELS is not set; this test downloads a model")
	}
	const name = "HuggingFaceTB/SmolLM2-135M-Instruct"
	s := start(t, Config{})
	check(s.Load(name))
	keepsToSchemas(s, name, *answers, 80)
}

func TestCompiledSchemasShareALimit(t *testing.T) {
	const text = `{"type": "object", "properties": {"day": {"type": "string", "format": "date"}}}`
	each := int64(must(schema.Compile([]byte(text))).Bytes())
	s := start(t, Config{Limits: Limits{Schemas: 2 * each}})
	tool := func(name string) string {
		return fmt.Sprintf(`{"type": "function", "function": {"name": %q, "parameters": %s}}`, name, text)
	}
	ask := func(tools ...string) reply {
		return s.post(chats, `{"max_tokens": 2, "messages": [{"role": "user", "content": "Hi"}], "response_format": {"type": "json_object", "schema": %s}, "tools": [%s]}`,
			text, strings.Join(tools, ","))
	}
	isFree := func() bool {
		free := s.schemas.TryAcquire(2 * each)
		if free {
			s.schemas.Release(2 * each)
		}
		return free
	}
	as[completion](t, ask(tool("a")))
	eventually(t, "an answer gives its share back", isFree)
	ask(tool("a"), tool("b")).refuses(t, 400, "tools[1].function.parameters")
	eventually(t, "a refusal gives its share back", isFree)

	check(s.schemas.Acquire(t.Context(), each)) // as another request would
	ask(tool("a")).refuses(t, 503, "server_busy")
	check(s.schemas.Acquire(t.Context(), each))
	s.post("completions", `{"prompt": "a", "response_format": {"type": "json_object", "schema": %s}}`, text).refuses(t, 503, "server_busy")
	as[completion](t, s.post("completions", `{"prompt": "a"}`))
}
