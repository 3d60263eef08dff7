package jupyter

import (
	"context"
	"runtime"
	"runtime/debug"
	"strings"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/internal/repl"
)

// answerControl answers what may be asked while a cell runs.
func (k *kernel) answerControl(_ context.Context, r *request) object {
	switch r.kind {
	case "kernel_info_request":
		return kernelInfo()
	case "interrupt_request":
		k.stopCell()
		return object{"status": "ok"}
	case "shutdown_request":
		k.stopCell()
		reply := object{"status": "ok", "restart": r.Restart}
		k.publish(r, "shutdown_reply", reply) // for the other front ends
		return reply
	}
	return nil
}

func (k *kernel) answerShell(life context.Context, r *request) object {
	switch r.kind {
	case "execute_request":
		return k.execute(life, r)
	case "complete_request":
		cursor := byteOffset(r.Code, r.Cursor)
		start, matches := k.session.Complete(r.Code, cursor)
		return object{
			"status": "ok", "matches": append([]string{}, matches...), "metadata": object{},
			"cursor_start": utf8.RuneCountInString(r.Code[:start]), "cursor_end": utf8.RuneCountInString(r.Code[:cursor]),
		}
	case "inspect_request":
		text, data := k.session.Inspect(r.Code, byteOffset(r.Code, r.Cursor)), object{}
		if text != "" {
			data["text/plain"] = text
		}
		return object{"status": "ok", "found": text != "", "data": data, "metadata": object{}}
	case "is_complete_request":
		if repl.IsComplete(r.Code) {
			return object{"status": "complete"}
		}
		return object{"status": "incomplete", "indent": "\t"}
	case "history_request":
		return object{"status": "ok", "history": k.recall(r)}
	case "comm_info_request":
		return object{"status": "ok", "comms": object{}}
	case "comm_open": // there is no target, and the front end must learn that its comm has no other end
		k.publish(r, "comm_close", object{"comm_id": r.Comm, "data": object{}})
		return nil
	}
	return k.answerControl(life, r)
}

// byteOffset returns where in text so many characters end.
func byteOffset(text string, characters int) int {
	for offset := range text {
		if characters--; characters < 0 {
			return offset
		}
	}
	return len(text)
}

func kernelInfo() object {
	version := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = build.Main.Version
	}
	return object{
		"status": "ok", "protocol_version": protocolVersion, "implementation": "tinyrepl", "implementation_version": version,
		"banner": "tinyrepl: deep learning in Go. %help lists the commands.", "help_links": []string{}, "debugger": false,
		"language_info": object{
			"name": "go", "version": strings.TrimPrefix(runtime.Version(), "go"), "mimetype": "text/x-go", "file_extension": ".go",
		},
	}
}
