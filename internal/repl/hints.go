package repl

import "regexp"

// hints go with the compile errors that the habits of Python and PyTorch lead to. A pattern is
// matched against the message, followed by the quoted line.
var hints = []struct{ pattern, text string }{
	{`illegal character U\+0040`, "the matrix product is a.MatMul(b)"},
	{`(cannot indirect|and tensor\.Tensor\)).*\n.*\*\*`, "a power is x.Pow(y), or math.Pow(x, y) of numbers"},
	{`[=!]= .*\(mismatched types.*\*tensor\.Tensor`, "== and != compare pointers; x.Eq(y) and x.Ne(y) compare elements"},
	{`^\(.* [=!]= .*\)\.\w+ undefined \(type (untyped )?bool `, "== and != compare pointers; x.Eq(y) and x.Ne(y) compare elements"},
	{`operator (&&|\|\|) not defined on .*\*tensor\.Tensor`, "masks combine as (a > 0) & (b > 0), or with |"},
	{`cannot convert .*\*tensor\.Tensor\) to type (float|int)`, "x.Item() is the number in a tensor of one element"},
	{`\*tensor\.Tensor\) for built-in len`, "x.Dim(0) is the length of the first axis"},
	{`has no field or method [vV]iew\)`, "the method is Reshape"},
	{`has no field or method [pP]arameters\)`, "nn.Parameters(model) lists them"},
	{`cannot call .*nn\.\w+ is not a function`, "a layer is called as layer.Forward(x)"},
	{`conversion to nn\.Sequential|to type nn\.Sequential`, "it is a slice: nn.Sequential{a, b}"},
	{`conversion to nn\.(\w+)`, "nn.New$1 makes one"},
	{`undefined: optim\.(SGD|AdamW?|RMSprop)\b`, "optim.New$1 makes one"},
	{`^undefined: (help|exit|quit)\n`, "%help lists the commands; Ctrl-D leaves"},
}

// hintFor returns the hint for a compile error after a line break, or nothing.
func hintFor(report string) string {
	for _, hint := range hints {
		pattern := regexp.MustCompile(hint.pattern)
		if match := pattern.FindStringSubmatchIndex(report); match != nil {
			return "\nhint: " + string(pattern.ExpandString(nil, hint.text, report, match))
		}
	}
	return ""
}
