package tensor

import "github.com/tinyrepl/tinyrepl/internal/engine/handle"

// DetectAnomaly runs fn such that a NaN or an infinity in a result panics with an [*Error] that names the op which first made it
// and the line which called that, or the input or weight which had it already. TINY_DETECT_ANOMALY=1 does so for a whole program.
//
// The results are what is read or realized, what a jitted function returns, the loss and gradients of [Tensor.Backward], and what
// an optimizer's step would store. A tensor that fn leaves pending is checked when it is computed. Each anomaly is reported once.
// A value that reaches no result, such as one that [Where] discards, is no anomaly. Nor is an infinity that was written as a
// number, or a -Inf in an input, as masks have, unless it turns into NaN or reaches a loss or a gradient.
//
// It is slow, and applies to all goroutines until fn returns. Jitted functions run as plain ones meanwhile.
// It panics inside a jitted function.
func DetectAnomaly(fn func()) { handle.DetectAnomaly(fn) }
