package download

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// A Query asks about a file, without getting it.
type Query struct {
	URL    string
	Header http.Header // sent to the host of the URL alone
	// Answers reports whether a redirect is the answer, and is not to be followed to the next request.
	Answers func(redirect *http.Response, next *http.Request) bool
	// Patience, if not 0, is for one who can do without the answer. It bounds the whole time,
	// and only a server that has answered is tried again.
	Patience time.Duration
}

// Head returns the headers of the answer to a query. It tries again as Get does.
func (c *Client) Head(ctx context.Context, q Query) (http.Header, error) {
	tries, deadline := c.Tries, time.Now().Add(q.Patience)
	if q.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline, stalled(q.Patience))
		defer cancel()
		tries = min(tries, 3)
	}
	for pause := c.Pause; ; pause *= 2 {
		header, err := c.head(ctx, q)
		if tries--; err == nil || tries == 0 || isFinal(err) {
			return header, err
		}
		status, answered := errors.AsType[*StatusError](err)
		var asked time.Duration
		if answered {
			asked = status.RetryAfter()
		}
		if q.Patience > 0 && (!answered || max(pause, asked) > time.Until(deadline)) {
			return nil, err
		}
		if errors.Is(err, ErrStalled) {
			fault.Note("%s: %v; trying again", Redact(q.URL), err)
		}
		if err := c.Wait(ctx, pause, asked); err != nil {
			return nil, err
		}
	}
}

func (c *Client) head(ctx context.Context, q Query) (http.Header, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Stall, stalled(c.Stall))
	defer cancel()
	t := &transfer{Client: c, file: File{URLs: []string{q.URL}, Header: q.Header}}
	response, err := t.send(ctx, http.MethodHead, q.URL, http.Header{}, func(next *http.Request, earlier []*http.Request) error {
		if q.Answers(next.Response, next) {
			return http.ErrUseLastResponse
		}
		return checkRedirect(next, earlier)
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if response.Body.Close(); response.StatusCode >= 400 {
		return nil, &StatusError{response.StatusCode, response.Header}
	}
	return response.Header, nil
}
