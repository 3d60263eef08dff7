package handle

// Guard runs fn, and calls check with each *Var that the goroutine builds on meanwhile, and each *Switch that it reads.
func Guard(check func(used any), fn func()) {
	within(func(s *scope) {
		outer := s.guard
		if s.guard = check; outer != nil {
			s.guard = func(used any) { outer(used); check(used) }
		}
	}, fn)
}
