package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"
)

// meanDivergence returns the mean divergence over the rows of two files of little-endian float32 logits.
func meanDivergence(reference, other string, rows int) (float64, error) {
	p, err := os.ReadFile(reference)
	if err != nil {
		return 0, err
	}
	q, err := os.ReadFile(other)
	if err != nil {
		return 0, err
	}
	if len(p) != len(q) || len(p) == 0 || rows < 1 || len(p)%(4*rows) != 0 {
		return 0, fmt.Errorf("logits of %d and %d bytes are not %d rows of one length", len(p), len(q), rows)
	}
	total, size := 0.0, len(p)/rows
	for at := 0; at < len(p); at += size {
		total += divergence(floats(p[at:at+size]), floats(q[at:at+size]))
	}
	return total / float64(rows), nil
}

func floats(raw []byte) []float64 {
	values := make([]float64, len(raw)/4)
	for i := range values {
		values[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:])))
	}
	return values
}

// divergence returns KL(softmax(p) ‖ softmax(q)), in nats.
func divergence(p, q []float64) (nats float64) {
	normP, normQ := logSumExp(p), logSumExp(q)
	for i := range p {
		logP, logQ := p[i]-normP, q[i]-normQ
		nats += math.Exp(logP) * (logP - logQ)
	}
	return nats
}

func logSumExp(logits []float64) float64 {
	top, sum := slices.Max(logits), 0.0
	for _, x := range logits {
		sum += math.Exp(x - top)
	}
	return top + math.Log(sum)
}
