package tinyrepl_test

import (
	"flag"
	"fmt"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

var record = flag.Bool("record", false, "bring "+apiFile+" up to date")

const (
	apiFile   = "api.txt"
	apiHeader = `# A program that follows the manual keeps working, and a file that a release has stored opens in every later one.
# These are the names that the manual shows, with those that it gives by rule: PyTorch's in tensor and nn, and the flags that -h lists. Any other may change.
# One of these changes only where users gain, with the upgrade step in CHANGELOG.md. go test -run API -record writes this file.
`
)

func TestTheAPIOfTheManualIsAsRecorded(t *testing.T) {
	pages, _ := filepath.Glob("docs/*.md")
	inManual, inChangelog := codeWords(t, append(pages, "README.md")...), codeWords(t, "CHANGELOG.md")
	recorded := strings.FieldsFunc(read(t, apiFile), func(r rune) bool { return r == '\n' || r == '\r' })
	present := slices.Concat(goNames(t), commands(t), variables(t))
	for _, line := range recorded {
		if !strings.HasPrefix(line, "#") && !slices.Contains(present, line) && (!*record || !inChangelog[nameIn(line)]) {
			t.Errorf("programs may rely on this, which is gone; keep it, or name it in CHANGELOG.md and record again: %s", line)
		}
	}
	var promised []string
	for _, line := range present {
		isRecorded := slices.Contains(recorded, line)
		if !isRecorded && !inManual[nameIn(line)] && !shownByRule.MatchString(line) {
			continue
		}
		if promised = append(promised, line); !isRecorded && !*record {
			t.Errorf("the manual now shows this; run go test -run API -record: %s", line)
		}
	}
	if slices.Sort(promised); *record && !t.Failed() {
		if err := os.WriteFile(apiFile, []byte(apiHeader+strings.Join(promised, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func read(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var (
	shownByRule = regexp.MustCompile(`^(tensor|nn|command): `)
	unpromised  = regexp.MustCompile(`/internal/|/compiler\b|/accel/`)
	aboutMemory = regexp.MustCompile(`\b(Usage|Trim|SetLimit)\b`)
	code        = regexp.MustCompile("(?s)```.*?```|`[^`]*`|\n    [^\n]*")
	word        = regexp.MustCompile(`\B--?[a-z][a-z-]*|\w+`)
	declared    = regexp.MustCompile(`^[\w/]+: (?:method \(.*?\) |field \w+\.|func |type |const |var |(?:.* )?)(\S*?)(?:[ (\[]|$)`)
)

// codeWords returns the names and flags in the code of some pages.
func codeWords(t *testing.T, pages ...string) map[string]bool {
	words := map[string]bool{}
	for _, page := range pages {
		for _, w := range word.FindAllString(strings.Join(code.FindAllString(read(t, page), -1), " "), -1) {
			words[w] = true
		}
	}
	return words
}

// nameIn returns the name, command or flag that a line of the record declares.
func nameIn(line string) string { return declared.FindStringSubmatch(line)[1] }

// commands returns a line for each command and built-in script, and for each of their flags.
func commands(t *testing.T) (lines []string) {
	binary := filepath.Join(t.TempDir(), "tinyrepl.exe")
	printed := func(name string, args ...string) string {
		text, err := exec.Command(name, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s %v: %v\n%s", name, args, err, text)
		}
		return string(text)
	}
	printed("go", "build", "-o", binary, "./cmd/tinyrepl")
	add := func(command, usage, flags string) {
		lines = append(lines, "command: "+command)
		for _, found := range regexp.MustCompile(flags).FindAllStringSubmatch(usage, -1) {
			lines = append(lines, "command: "+command+" "+found[1])
		}
	}
	for _, usage := range regexp.MustCompile(`(?m)^  (tinyrepl(?: [a-z]+)*)(.*?)  `).FindAllStringSubmatch(printed(binary, "help"), -1) {
		add(usage[1], usage[2], `[ \[](--?[a-z-]+)`)
	}
	for script := range strings.Lines(printed(binary, "run")) {
		name := strings.Fields(script)[0]
		add("tinyrepl run "+name, printed(binary, "run", name, "-h"), `(?m)^  (-\S+)`)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// variables returns a line for each of our environment variables that the command reads. The manual must name them all.
func variables(t *testing.T) (lines []string) {
	linked, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps}, "./cmd/tinyrepl")
	if err != nil {
		t.Fatal(err)
	}
	namedIn := func(files []string, pattern string) (names []string) {
		for _, file := range files {
			for _, found := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, file), -1) {
				names = append(names, found[1])
			}
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	var sources []string
	for p := range packages.Postorder(linked) {
		if strings.HasPrefix(p.PkgPath, module) {
			sources = slices.Concat(sources, p.GoFiles, p.IgnoredFiles) // also those of other systems
		}
	}
	pages, _ := filepath.Glob("docs/*.md")
	documented := namedIn(pages, `(TINY_\w+)`)
	for _, name := range namedIn(sources, `"(TINY_\w+)"`) {
		if !slices.Contains(documented, name) {
			t.Errorf("the manual does not name %s", name)
		}
		lines = append(lines, "variable: "+name)
	}
	return lines
}

// goNames returns a line for each name, field and method that a program can use.
func goNames(t *testing.T) (lines []string) {
	all, err := packages.Load(&packages.Config{Mode: packages.NeedName}, "./...")
	if err != nil {
		t.Fatal(err)
	}
	var public []string
	for _, p := range all {
		if p.Name != "main" && !unpromised.MatchString(p.PkgPath) {
			public = append(public, p.PkgPath)
		}
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, public...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("cannot load the packages: %v", err)
	}
	for _, p := range loaded {
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				for _, feature := range featuresOf(object) {
					// The rest of accel is for back ends.
					if path := strings.TrimPrefix(p.PkgPath, module); path != "accel" || aboutMemory.MatchString(feature) {
						lines = append(lines, path+": "+feature)
					}
				}
			}
		}
	}
	return lines
}

func featuresOf(object types.Object) []string {
	name, typ := object.Name(), object.Type()
	spell := func(t types.Type) string {
		return types.TypeString(unnamed(t), func(p *types.Package) string {
			if p == object.Pkg() {
				return ""
			}
			return p.Name()
		})
	}
	switch object.(type) {
	case *types.Func:
		return []string{"func " + name + strings.TrimPrefix(spell(typ), "func")}
	case *types.Const:
		return []string{fmt.Sprint("const ", name, " ", spell(typ))}
	case *types.Var:
		return []string{fmt.Sprint("var ", name, " ", spell(typ))}
	}

	var features []string
	switch under := typ.Underlying().(type) {
	case *types.Struct:
		features = append(features, "type "+name+" struct")
		for field := range under.Fields() {
			if field.Exported() {
				features = append(features, fmt.Sprintf("field %s.%s %s", name, field.Name(), spell(field.Type())))
			}
		}
	case *types.Interface: // on one line, since a further method would break the types that implement it
		var methods []string
		for method := range under.Methods() {
			methods = append(methods, method.Name()+strings.TrimPrefix(spell(method.Type()), "func"))
		}
		features = append(features, fmt.Sprintf("type %s interface{ %s }", name, strings.Join(methods, "; ")))
	default:
		features = append(features, "type "+name+" "+spell(under))
	}
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if m, receiver := method.Obj(), name; m.Exported() {
			if types.NewMethodSet(typ).Lookup(m.Pkg(), m.Name()) == nil {
				receiver = "*" + name
			}
			features = append(features, fmt.Sprintf("method (%s) %s%s", receiver, m.Name(), strings.TrimPrefix(spell(m.Type()), "func")))
		}
	}
	return features
}

// unnamed returns a signature without the names of its parameters and results, which are free to change.
func unnamed(t types.Type) types.Type {
	s, ok := t.(*types.Signature)
	if !ok || s.TypeParams() != nil {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var list []*types.Var
		for v := range tuple.Variables() {
			list = append(list, types.NewParam(0, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(list...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(s.Params()), strip(s.Results()), s.Variadic())
}
