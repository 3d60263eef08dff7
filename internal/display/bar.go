package display

import (
	"fmt"
	"html"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/rivo/uniseg"
	"github.com/schollz/progressbar/v3"
)

// A Bar is a live count of work done. Its methods may be called from several goroutines.
type Bar struct {
	live  Live
	label string
	total int64 // not known unless positive
	bytes bool
	note  func() string
	start time.Time

	mu    sync.Mutex
	count int64
	done  bool
	bar   *progressbar.ProgressBar // draws into a string
}

// NewBar shows a bar that counts steps. Each time that it is drawn, note gives the text at its end.
func NewBar(label string, total int64, note func() string) *Bar {
	return newBar(label, total, false, note)
}

// NewByteBar shows a bar that counts bytes.
func NewByteBar(label string, total int64) *Bar {
	return newBar(label, total, true, func() string { return "" })
}

func newBar(label string, total int64, bytes bool, note func() string) *Bar {
	if total <= 0 {
		total = -1
	}
	b := &Bar{label: Printable(label), total: total, bytes: bytes, note: note, start: time.Now()}
	b.bar = progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(io.Discard),
		progressbar.OptionSetTheme(progressbar.Theme{Saucer: "█", SaucerPadding: "░"}),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(),
		progressbar.OptionShowBytes(bytes),
		progressbar.OptionShowElapsedTimeOnFinish(),
		progressbar.OptionSpinnerType(14),
		progressbar.OptionSetSpinnerChangeInterval(0), // or it starts a goroutine
	)
	b.live = Live{Content: b, Logged: true}
	b.live.Changed()
	return b
}

// Add counts n more. The bar is done when it reaches its total.
func (b *Bar) Add(n int64) {
	b.mu.Lock()
	over := b.done
	if !over {
		b.count = max(0, b.count+n)
	}
	full := b.total > 0 && b.count >= b.total
	b.mu.Unlock()
	if full {
		b.Done()
	} else if !over {
		b.live.Changed()
	}
}

// Done leaves the bar as it stands.
func (b *Bar) Done() {
	b.mu.Lock()
	over := b.done
	b.done = true
	b.mu.Unlock()
	if !over {
		b.live.Finish()
	}
}

// Text draws a bar for a terminal, and otherwise a plain line.
func (b *Bar) Text(s Screen) string {
	note := Printable(b.note())
	b.mu.Lock()
	defer b.mu.Unlock()
	if !s.Terminal {
		return join(" ", b.label, b.summary(note))
	}
	if b.total > 0 {
		b.count = min(b.count, b.total)
	}
	_ = b.bar.Set64(b.count) // fails only beyond the total
	bar := strings.TrimSpace(b.bar.String())
	if b.count == 0 { // no rate yet, so no time left
		bar, _, _ = strings.Cut(bar, " [")
	}
	if line := join(" ", b.label, bar, note); uniseg.StringWidth(line) < s.Columns {
		return line
	}
	return join(" ", b.label, b.summary(note))
}

// Rich draws the bar in HTML.
func (b *Bar) Rich() Bundle {
	note := Printable(b.note())
	b.mu.Lock()
	defer b.mu.Unlock()
	meter := fmt.Sprintf(`<progress value="%d" max="%d"></progress>`, b.count, b.total)
	if b.total <= 0 && b.done {
		meter = ""
	} else if b.total <= 0 {
		meter = "<progress></progress>"
	}
	summary := b.summary(note)
	return Bundle{
		"text/plain": join(" ", b.label, summary),
		"text/html":  "<code>" + join(" ", html.EscapeString(b.label), meter, html.EscapeString(summary)) + "</code>",
	}
}

// summary is a line such as "20/40 [3.1s] loss 0.412".
func (b *Bar) summary(note string) string {
	amount := func(n int64) string {
		if b.bytes {
			return fmt.Sprintf("%.1f MB", float64(n)/1e6)
		}
		return fmt.Sprint(n)
	}
	count := amount(b.count)
	if b.total > 0 {
		count += "/" + amount(b.total)
	}
	return join(" ", count, fmt.Sprintf("[%v]", time.Since(b.start).Round(100*time.Millisecond)), note)
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}
