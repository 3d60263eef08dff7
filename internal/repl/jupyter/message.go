package jupyter

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	protocolVersion = "5.3"
	delimiter       = "<IDS|MSG>"
)

// An object is the content of a message.
type object = map[string]any

// A request is a message from a client.
type request struct {
	route    [][]byte // the frames that lead a reply back
	header   json.RawMessage
	kind     string
	received time.Time
	flaw     error // of the content

	// The fields of the content, of whichever kind it is.
	Code         string            `json:"code"`
	Cursor       int               `json:"cursor_pos"` // in characters
	Silent       bool              `json:"silent"`
	StoreHistory bool              `json:"store_history"`
	Expressions  map[string]string `json:"user_expressions"`
	StopOnError  bool              `json:"stop_on_error"`
	Restart      bool              `json:"restart"`
	Comm         string            `json:"comm_id"`
	historyQuery
}

// A codec turns messages into frames and back. The frames are a route, the delimiter, a signature,
// and four of JSON: the header, the parent's header, metadata and the content.
type codec struct {
	key     []byte // empty if messages are not signed
	session string
}

func (c codec) sign(parts [][]byte) []byte {
	if len(c.key) == 0 {
		return nil
	}
	mac := hmac.New(sha256.New, c.key)
	for _, part := range parts {
		mac.Write(part)
	}
	return hex.AppendEncode(nil, mac.Sum(nil))
}

func (c codec) decode(frames [][]byte) (*request, error) {
	i := slices.IndexFunc(frames, func(frame []byte) bool { return string(frame) == delimiter })
	if i < 0 || len(frames) < i+6 {
		return nil, errors.New("it lacks frames")
	}
	parts := frames[i+2 : i+6]
	if len(c.key) > 0 && !hmac.Equal(frames[i+1], c.sign(parts)) {
		return nil, errors.New("its signature is wrong")
	}
	var header struct {
		Kind string `json:"msg_type"`
	}
	r := &request{route: frames[:i], header: parts[0], received: time.Now(), StoreHistory: true, StopOnError: true}
	if err := json.Unmarshal(parts[0], &header); err != nil {
		return nil, fmt.Errorf("it is malformed: %w", err)
	}
	r.kind, r.flaw = header.Kind, json.Unmarshal(parts[3], r)
	return r, nil
}

// encode returns the frames of a message that answers parent.
func (c codec) encode(route [][]byte, parent *request, kind string, content object) [][]byte {
	header := object{
		"msg_id": rand.Text(), "msg_type": kind, "session": c.session, "username": "tinyrepl",
		"date": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"), "version": protocolVersion,
	}
	parts := [][]byte{marshal(header), parent.header, []byte("{}"), marshal(content)}
	return slices.Concat(route, [][]byte{[]byte(delimiter), c.sign(parts)}, parts)
}

func marshal(o object) []byte {
	data, err := json.Marshal(o)
	if err != nil {
		panic(err) // objects hold only strings, integers, bytes and the like
	}
	return data
}
