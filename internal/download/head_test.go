package download

import (
	"context"
	"net/http"
	"testing"
	"time"
)

func TestHeadWaitsAsLongAsTheServerAsks(t *testing.T) {
	for wait, outcome := range map[string]string{"60": "deadline exceeded", "86400": "asks to wait 24h"} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", wait)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		c := testClient()
		c.MaxPause = time.Millisecond
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		_, err := c.Head(ctx, Query{URL: s.url})
		if cancel(); len(s.headers("")) > 1 {
			t.Errorf("made %d requests", len(s.headers("")))
		}
		wantError(t, err, outcome)
	}
}
