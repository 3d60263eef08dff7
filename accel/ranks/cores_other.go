//go:build !linux

package ranks

import "math/big"

func coresOf(int) *big.Int { return everyCore() }
