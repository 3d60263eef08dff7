package serve

import (
	"encoding/json"

	"golang.org/x/sync/semaphore"

	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/schema"
)

// A schemaShare is what one request holds of [Limits.Schemas].
type schemaShare struct {
	all         *semaphore.Weighted
	held, limit int64
}

// keep counts a compiled schema, which a parameter gave, until the request ends.
func (share *schemaShare) keep(p *params, name string, s *schema.Schema) {
	switch bytes := int64(s.Bytes()); {
	case share.held+bytes > share.limit:
		p.check(false, name, "once compiled, the schemas of this request take more than the %d bytes that the server has for all", share.limit)
	case !share.all.TryAcquire(bytes):
		p.fail(errBusy)
	default:
		share.held += bytes
	}
}

func (share *schemaShare) release() { share.all.Release(share.held) }

// read reads a member that is a JSON schema, as an option that holds a text to it.
func (share *schemaShare) read(p *params, name string) lm.Option {
	s, err := schema.Compile(take(p, name, anyObject))
	if err != nil {
		p.check(false, name, "%v", err)
		return lm.Option{}
	}
	share.keep(p, name, s)
	return lm.Schema(s)
}

var anyObject = json.RawMessage(`{"type": "object", "additionalProperties": true}`)

// readFormat reads response_format, as an option unless it is text.
func readFormat(p *params, share *schemaShare) (opts []lm.Option) {
	given, format := p.has("response_format"), p.object("response_format")
	if given {
		format.require("type")
	}
	switch format.oneOf("type", "text", "json_object", "json_schema") {
	case "json_object": // with the schema that llama.cpp takes
		opts = append(opts, share.read(format, "schema"))
	case "json_schema":
		format.require("json_schema")
		named := format.object("json_schema")
		opts = append(opts, share.read(named, "schema"))
		named.ignore("name", "description", "strict")
		named.end()
	}
	format.end()
	return opts
}
