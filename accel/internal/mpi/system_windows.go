package mpi

import (
	"os"
	"time"
)

func doze(d time.Duration) { time.Sleep(d) }

func launcherSocket() *os.File { return nil }
