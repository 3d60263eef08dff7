package module

import (
	"flag"
	"maps"
	"slices"
)

// Initialise runs the initialisers that some imports need, in Go's order: of all the packages sorted by path,
// always the first whose imports are done. The command's packages need none, but hold back those that import them.
func Initialise(imports []*Import) {
	waiting, packages := map[string][]string{}, map[string]*Package{}
	for _, i := range imports {
		maps.Copy(waiting, i.graph)
		maps.Copy(packages, i.packages)
	}
	isWaiting := func(path string) bool { _, ok := waiting[path]; return ok }
	for paths := slices.Sorted(maps.Keys(waiting)); len(paths) > 0; {
		next := max(0, slices.IndexFunc(paths, func(path string) bool { return !slices.ContainsFunc(waiting[path], isWaiting) }))
		if p := packages[paths[next]]; p != nil && p.state == fresh {
			p.initialise()
		}
		delete(waiting, paths[next])
		paths = slices.Delete(paths, next, next+1)
	}
}

// A state says how far a package's initialisers have come.
type state int

const (
	fresh      state = iota
	unfinished       // they are running, or have failed
	ready
)

// flagOwners has the path of the package that defined each flag. Flags belong to the process, and outlive a session.
var flagOwners = map[*flag.Flag]string{}

func (p *Package) initialise() {
	path, others := p.Types.Path(), map[*flag.Flag]bool{}
	dropFlags(path)
	flag.VisitAll(func(f *flag.Flag) { others[f] = true })
	defer flag.VisitAll(func(f *flag.Flag) {
		if !others[f] {
			flagOwners[f] = path
		}
	})
	p.state = unfinished
	p.code.Run(false)
	p.state = ready
}

// dropFlags removes the flags of a package's earlier version, since defining one again would panic.
func dropFlags(path string) {
	old, found := flag.CommandLine, false
	if old.VisitAll(func(f *flag.Flag) { found = found || flagOwners[f] == path }); !found {
		return
	}
	flag.CommandLine = flag.NewFlagSet(old.Name(), old.ErrorHandling())
	flag.CommandLine.Usage = old.Usage
	old.VisitAll(func(f *flag.Flag) {
		if flagOwners[f] != path {
			flag.Var(f.Value, f.Name, f.Usage)
			flag.Lookup(f.Name).DefValue, flagOwners[flag.Lookup(f.Name)] = f.DefValue, flagOwners[f]
		}
		delete(flagOwners, f)
	})
}
