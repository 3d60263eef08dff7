package nest

// Users has some nests for each buffer.
type Users map[*Buffer][]*Nest

// Add makes n one of the users of b.
func (u Users) Add(b *Buffer, n *Nest) { u[b] = union(u[b], n) }

// Users returns the nests that read each buffer, and those that write it. A scatter, a concatenation or a limit makes several writers.
func (p *Program) Users() (readers, writers Users) {
	readers, writers = Users{}, Users{}
	for _, n := range p.Nests {
		for _, load := range n.Loads() {
			readers.Add(load.Buffer, n)
		}
		for _, place := range n.Places() {
			writers.Add(place.Buffer, n)
		}
	}
	return readers, writers
}
