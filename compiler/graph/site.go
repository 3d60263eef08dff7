package graph

// A Site numbers the place in a user's program that made a node. It is 0 unless a profile was being taken, or anomalies detected.
type Site uint32

// A node keeps its site above its flags, where it takes no room.
const (
	siteShift = 12
	flagMask  = 1<<siteShift - 1

	// Backward is set in the site of a node that computes a gradient for the op of that site. Sites are numbered below it.
	Backward Site = 1 << (31 - siteShift)
)

// Site returns where n was made.
func (n *Node) Site() Site { return Site(n.flags.Load() >> siteShift) }

// claim gives n a site, and reports whether it had none.
func (n *Node) claim(site Site) bool {
	for flags := n.flags.Load(); flags>>siteShift == 0; flags = n.flags.Load() {
		if n.flags.CompareAndSwap(flags, flags|uint32(site)<<siteShift) {
			return true
		}
	}
	return false
}

// Locate gives a site to n and to the pending nodes under it, as far as they have none.
func (n *Node) Locate(site Site) {
	Hold(func() {
		PostOrder([]*Node{n}, func(m *Node) []*Node {
			if m.Storage() != nil || !m.claim(site) {
				return nil
			}
			return m.Src
		}, func(*Node) {})
	})
}
