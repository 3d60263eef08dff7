package jupyter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/repl"
)

func (k *kernel) execute(life context.Context, r *request) object {
	if r.received.Before(k.abortBefore) {
		return object{"status": "aborted", "execution_count": len(k.cells)}
	}
	ctx, stop := context.WithCancel(life)
	defer stop()
	k.interrupt.Store(&stop)

	var name string
	numbered := r.StoreHistory && !r.Silent && strings.TrimSpace(r.Code) != ""
	if numbered {
		k.cells = append(k.cells, record{code: r.Code})
		name = fmt.Sprint("cell ", len(k.cells)) // as its prompt has it
	} else {
		k.unnumbered++
		name = fmt.Sprint("request ", k.unnumbered)
	}
	count := len(k.cells)

	if shown := k.output.begin(r); r.Silent {
		defer k.output.begin(shown) // whose goroutines may print on
	}
	k.output.publish("execute_input", object{"code": r.Code, "execution_count": count})
	result, err := k.session.RunAs(ctx, name, r.Code, k.output.stdout.file, k.output.stderr.file)
	k.output.flush()
	if err != nil {
		return k.fail(r, count, err)
	}
	if result.Values != nil {
		k.output.publish("execute_result", object{"execution_count": count, "data": object{"text/plain": result.Text}, "metadata": object{}})
		if numbered {
			k.cells[count-1].value = result.Text
		}
	}
	return object{"status": "ok", "execution_count": count, "payload": []string{}, "user_expressions": k.evaluate(ctx, r.Expressions)}
}

// evaluate returns the value or the error of each expression, under its name.
func (k *kernel) evaluate(ctx context.Context, expressions map[string]string) object {
	values := object{}
	for _, name := range slices.Sorted(maps.Keys(expressions)) {
		result, err := k.session.Evaluate(ctx, expressions[name], k.output.stdout.file, k.output.stderr.file)
		if k.output.flush(); err != nil {
			values[name] = failure(err)
		} else {
			values[name] = object{"status": "ok", "data": object{"text/plain": result.Text}, "metadata": object{}}
		}
	}
	return values
}

func (k *kernel) fail(r *request, count int, err error) object {
	k.output.publish("error", describe(err))
	if r.StopOnError && !r.Silent {
		time.Sleep(50 * time.Millisecond) // for the rest of a "Run All" to arrive
		k.abortBefore = time.Now()
	}
	reply := failure(err)
	reply["execution_count"], reply["user_expressions"] = count, object{}
	return reply
}

func describe(err error) object {
	lines := strings.Split(err.Error(), "\n")
	content := object{"ename": "Error", "evalue": lines[0], "traceback": lines}
	if errors.Is(err, repl.ErrInterrupted) {
		content["ename"] = "Interrupted"
	}
	return content
}

// failure returns a reply that tells of an error.
func failure(err error) object {
	reply := describe(err)
	reply["status"] = "error"
	return reply
}
