package jinja

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func decode[T any](t testing.TB, path string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(read(t, path)), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// templates returns those that record_jinja.py renders, in its order.
func templates(t testing.TB) (all []string) {
	for line := range strings.Lines(read(t, "testdata/cases.txt")) {
		if !strings.HasPrefix(line, "## ") {
			all = append(all, strings.NewReplacer("\n", "", "⏎", "\n", "␍", "\r", "⇥", "\t").Replace(line))
		}
	}
	chats, _ := filepath.Glob("testdata/chats/*.jinja")
	for _, path := range chats {
		all = append(all, "{% set tools = none %}"+read(t, path), "{% set messages = messages + calls %}"+read(t, path))
	}
	return all
}

func given(t testing.TB) map[string]any {
	values := map[string]any{}
	for name, value := range decode[map[string]json.RawMessage](t, "testdata/values.json") {
		values[name] = value
	}
	return values
}

func render(source string, values map[string]any) (string, error) {
	template, err := Parse(source)
	if err != nil {
		return "", err
	}
	template.now = func() time.Time { return time.Date(2025, 3, 7, 15, 4, 5, 0, time.UTC) }
	return template.Render(values)
}

func TestAgainstPython(t *testing.T) {
	sources, values, answers := templates(t), given(t), decode[[][2]any](t, "testdata/answers.json")
	if len(sources) != len(answers) {
		t.Fatalf("%d templates have %d answers; run testdata/record_jinja.py", len(sources), len(answers))
	}
	for i, source := range sources {
		topic, want := answers[i][0], answers[i][1]
		got, err := render(source, values)
		refused := err != nil && (want == nil || topic == "rare" && strings.Contains(err.Error(), "not supported"))
		if !refused && (err != nil || got != want) {
			t.Errorf("%s\n got %q, %v\nwant %#v", source, got, err, want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for source, want := range map[string]string{
		"a\n{% if true %}\n{{ raise_exception('Roles must alternate') }}{% endif %}": "line 3: Roles must alternate",
		"\n{{ user.name }}":            "line 2: user is undefined",
		"{{ {}.role + 'a' }}":          "the dict has no role",
		"{{ [].append(1) }}":           "may not change a list",
		"{{ [] | groupby('a') }}":      `the filter "groupby" is not supported`,
		"{% for a in [] %}\n":          "expected endfor before the end",
		"{#\n\n#}{% include 'file' %}": `line 3: the tag "include"`,
	} {
		if _, err := render(source, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}

func TestRunawayTemplates(t *testing.T) {
	again := func(start, step, end string) string {
		return "{% set n = namespace(a=" + start + ") %}{% for i in range(5000) %}{% set n.a = " + step + " %}{% endfor %}{{ " + end + " }}"
	}
	const work, deep = "too much work", "too deeply"
	for _, c := range [][2]string{
		{"{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", work},
		{"{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}", work},
		{"{% for a in range(99999) %}{{ 'a' * 99 }}{% endfor %}", "writes more than"},
		{"{{ 'ab' * 2 ** 62 }}", work},
		{"{{ [1] * 2 ** 40 }}", work},
		{"{{ 'a' | center(2 ** 40) }}", work},
		{"{{ [1] | tojson(indent=2 ** 40) }}", work},
		{"{{ ('a' * 99999).replace('a', 'b' * 99999) }}", work},
		{"{{ range(99999) | join('a' * 99999) }}", work},
		{again("'a'", "n.a ~ n.a", "1"), work},
		{again("1", "[n.a, n.a] if i < 60 else n.a", "n.a"), work},
		{again("1", "[n.a, n.a] if i < 60 else n.a", "n.a == n.a"), work},
		{again("1", "(n.a, n.a) if i < 60 else n.a", "{n.a: 1}"), work},
		{again("1", "[n.a]", "n.a | tojson"), deep},
		{again("[1]", "n.a | select", "n.a | list"), deep},
		{again("1", "n", "n"), deep},
		{"{{ " + strings.Repeat("(", 9999) + " }}", deep},
		{"{{ " + strings.Repeat("- ", 9999) + " }}", deep},
		{"{{ 1" + strings.Repeat(" + 1", 9999) + " }}", deep},
		{strings.Repeat("{% if 1 %}", 999), deep},
		{strings.Repeat("a", maxSource+1), "the limit is"},
	} {
		if _, err := render(c[0], nil); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.120s: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestALongConversation(t *testing.T) {
	var messages []map[string]string
	for i := range 601 {
		messages = append(messages, map[string]string{"role": []string{"user", "assistant"}[i%2], "content": strings.Repeat("word ", 400)})
	}
	chats, _ := filepath.Glob("testdata/chats/*.jinja")
	for _, path := range chats {
		got, err := render(read(t, path), map[string]any{"messages": messages, "tools": nil, "eos_token": "</s>"})
		if err != nil || strings.Count(got, "word") != 601*400 {
			t.Errorf("%s: got %d bytes and %v", path, len(got), err)
		}
	}
}

func TestATemplateThatLooksBackFromEachTurn(t *testing.T) {
	const source = `{% for m in messages %}{% set found = namespace(n=0) %}{% for i in range(loop.index0) %}` +
		`{% if not found.n %}{% set found.n = 1 %}{% endif %}{% endfor %}{{ found.n }}{% endfor %}`
	messages := slices.Repeat([]any{map[string]string{"role": "user", "content": "Yes"}}, 500)
	if got, err := render(source, map[string]any{"messages": messages}); got != "0"+strings.Repeat("1", 499) {
		t.Errorf("got %q, %v", got, err)
	}
}

// FuzzRender looks for a panic, and for a template that runs on.
func FuzzRender(f *testing.F) {
	values := given(f)
	for _, source := range templates(f) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if got, err := render(source, values); err != nil && got != "" {
			t.Errorf("got both %q and %v", got, err)
		}
	})
}
