package repl

import (
	"fmt"
	"go/types"
	"reflect"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// shownText formats a value as fmt does, unless that would give the address of a function or the insides of a model.
func shownText(v any, t types.Type) string {
	if isBareFunc(t) && !reflect.ValueOf(rt.Unbox(v)).IsNil() {
		return typeString(t)
	}
	if t, ok := v.(*tensor.Tensor); ok {
		return t.String() // which computes it; fmt would swallow an error of that
	}
	text := fmt.Sprint(v)
	isLayer := strings.HasPrefix(fmt.Sprintf("%T", v), "*nn.")
	switch {
	case (isLayer || strings.Contains(text, "0x")) && len(walk.Find[tensor.Tensor](v)) > 0:
		_ = tensor.Try(func() { text = strings.TrimSuffix(nn.Summary(v), "\n") }) // a tensor may have no value yet
	case strings.Contains(text, "(PANIC="):
		tensor.Realize(walk.All[tensor.Tensor](v)...) // to fail with the error that fmt has swallowed
	}
	return text
}
