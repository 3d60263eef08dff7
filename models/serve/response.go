package serve

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// An object is one of JSON.
type object = map[string]any

// A failure is an error that the client is told, in OpenAI's form.
type failure struct {
	status               int
	code, param, message string
}

func (f *failure) Error() string { return f.message }

func refusal(status int, code, format string, args ...any) *failure {
	return &failure{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func badParam(code, param, format string, args ...any) *failure {
	return &failure{http.StatusBadRequest, code, param, fmt.Sprintf(format, args...)}
}

// invalid returns the failure for a parameter's value. Its message begins with the name.
func invalid(param, format string, args ...any) *failure {
	f := badParam("invalid_value", param, format, args...)
	if param != "" {
		f.message = param + ": " + f.message
	}
	return f
}

var errBusy = refusal(http.StatusServiceUnavailable, "server_busy", "too many requests are under way; try again")

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// usage counts tokens. Those that are cached are among the prompt's.
type usage struct{ prompt, cached, completion int }

// A response gives each write a deadline, and remembers what the log and the metrics need.
type response struct {
	http.ResponseWriter
	patience time.Duration

	status            int
	streaming, broken bool
	err               error
	model             *model
	usage             usage
	schemas           schemaShare
}

func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// hurry starts the time in which the client must take what is written. A writer that has no deadlines is its program's concern.
func (w *response) hurry() {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(w.patience))
}

func (w *response) WriteHeader(status int) {
	w.status = status
	w.hurry()
	w.ResponseWriter.WriteHeader(status)
}

func (w *response) Write(p []byte) (int, error) {
	if w.status == 0 {
		w.status = http.StatusOK
	}
	w.hurry()
	n, err := w.ResponseWriter.Write(p)
	w.broken = w.broken || err != nil
	return n, err
}

// Flush sends what has been written. The wait for the next write is not the client's doing, so it has no deadline.
func (w *response) Flush() {
	w.hurry()
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.Flush() // a failure shows in the next write, and cancels the request
	_ = control.SetWriteDeadline(time.Time{})
}

func marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

func (w *response) send(kind string, body []byte) error {
	w.Header().Set("Content-Type", kind)
	_, err := w.Write(body)
	return err
}

func (w *response) json(value any) error {
	body, err := marshal(value)
	if err != nil {
		return err
	}
	return w.send("application/json", append(body, '\n'))
}

// event sends a value as a server-sent event. The first begins the stream, so that an error before it still has its status.
func (w *response) event(value any) error {
	data, err := marshal(value)
	if err != nil {
		return err
	}
	return w.data(data)
}

func (w *response) data(data []byte) error {
	if !w.streaming {
		w.streaming = true
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("X-Accel-Buffering", "no")
	}
	_, err := fmt.Fprintf(w, "data: %s\n\n", data)
	w.Flush()
	return err
}

func (w *response) fail(f *failure) {
	kind := "invalid_request_error"
	if f.status >= 500 {
		kind = "server_error"
	}
	body := object{"error": object{"message": f.message, "type": kind, "param": orNull(f.param), "code": f.code}}
	if w.streaming {
		_ = w.event(body) // nobody is left to tell if this fails
		return
	} else if w.status != 0 {
		return
	}
	switch f.status {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.status)
	_ = w.json(body)
}
