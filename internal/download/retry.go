package download

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// ErrStalled is the error of a server that sends nothing.
var ErrStalled = errors.New("the server stalled")

func stalled(wait time.Duration) error {
	return fmt.Errorf("%w: nothing came for %v", ErrStalled, wait)
}

// A StatusError is an answer other than the file.
type StatusError struct {
	Code   int
	Header http.Header
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code))
	if wait := e.RetryAfter(); wait > 0 {
		text += fmt.Sprint(", and asks to wait ", wait.Round(time.Second))
	}
	return text
}

// spentQuota matches the header RateLimit when no request remains, and the seconds until more do.
var spentQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// RetryAfter returns how long the server wants to be left alone.
func (e *StatusError) RetryAfter() time.Duration {
	after := e.Header.Get("Retry-After")
	if quota := spentQuota.FindStringSubmatch(e.Header.Get("RateLimit")); quota != nil && e.Code == http.StatusTooManyRequests {
		after = quota[1]
	}
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if when, err := http.ParseTime(after); err == nil {
		return time.Until(when)
	}
	return 0
}

// A finalError is one that another try of the same mirror would not mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// MaxWait is the longest that a server may ask to wait.
const MaxWait = 10 * time.Minute

func isFinal(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		passing := status.Code >= 500 || status.Code == http.StatusTooManyRequests || status.Code == http.StatusRequestTimeout
		return !passing || status.RetryAfter() > MaxWait
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.IsNotFound
	}
	return errors.As(err, new(finalError)) || errors.As(err, new(*fs.PathError)) || errors.As(err, new(*tls.CertificateVerificationError))
}

// Wait waits before another try: for a pause, or for as long as the server has asked, which it tells the user.
func (c *Client) Wait(ctx context.Context, pause, asked time.Duration) error {
	if asked > 5*time.Second {
		fault.Note("waiting %v, as the server asks", asked.Round(time.Second))
	}
	select {
	case <-time.After(max(min(pause, c.MaxPause), asked)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
