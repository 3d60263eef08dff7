package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/profile"
	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
)

// profileRows is how many kernels a profile's table shows.
const profileRows = 25

func (s *Session) profile(ctx context.Context, code cell.Source) (Result, error) {
	taken, stop := new(profile.Profile), func() {}
	result, err := s.runCode(ctx, code, observer{
		start: func() {
			stop = profile.Listen(taken)
			handle.DropCaptures() // only a new trace tells the lines
		},
		see: func(values []any) { handle.Realize(nodesIn(values)...) },
	})
	if stop(); err != nil {
		return result, err
	}
	if s.profiled = taken; len(taken.Plans) == 0 {
		fmt.Println("no kernels ran")
	} else {
		fmt.Print(profile.Table(taken.Plans, profileRows))
	}
	return result, nil
}

// lastProfile returns what %profile took last.
func (s *Session) lastProfile() (*profile.Profile, error) {
	if s.profiled == nil || len(s.profiled.Plans) == 0 {
		return nil, errors.New("there is no profile with kernels in it; take one with %profile CODE")
	}
	return s.profiled, nil
}

func (s *Session) timeline(path string) error {
	taken, err := s.lastProfile()
	if err != nil {
		return err
	}
	return s.write(path, string(taken.Timeline()))
}

func (s *Session) graph(path string) error {
	taken, err := s.lastProfile()
	if err != nil {
		return err
	}
	slowest := slices.MaxFunc(taken.Plans, func(a, b *profile.Plan) int { return cmp.Compare(a.Total(), b.Total()) })
	if path != "" {
		return s.write(path, string(slowest.Picture()))
	}
	display.Show(planPicture{slowest})
	return nil
}

type planPicture struct{ *profile.Plan }

func (p planPicture) Text(display.Screen) string { return p.Listing() }

func (p planPicture) Rich() display.Bundle {
	return display.Bundle{"image/svg+xml": string(p.Picture()), "text/plain": p.Listing()}
}
