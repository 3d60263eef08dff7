package ir

// CopyAsync starts to copy 4, 8 or 16 bytes from a parameter to a local buffer. Both places are scalars, and multiples of that many bytes.
// If the source's mask is false, zeros are copied. The bytes hold rubbish until this thread has awaited the copy, and for other threads until a Barrier after that.
func (b *Builder) CopyAsync(to, from Address, bytes int) {
	args := []*Instr{to.Index, from.Index}
	if from.Mask != nil {
		args = append(args, from.Mask)
	}
	b.here(Instr{Op: CopyAsync, Type: Type{I32, 1}, Buffer: from.Buffer, Into: to.Buffer, Bits: uint64(bytes)}, args...)
}

// CommitCopies makes a batch of the copies that this thread has started since the last batch. It may be empty.
func (b *Builder) CommitCopies() { b.here(Instr{Op: CommitCopies, Type: Type{I32, 1}}) }

// AwaitCopies waits for all of this thread's batches of copies but the latest few.
func (b *Builder) AwaitCopies(but int) {
	b.here(Instr{Op: AwaitCopies, Type: Type{I32, 1}, Bits: uint64(but)})
}

// KeepOrder asks that what comes before stay before what comes after, if the target's compiler needs telling. Then a load that is
// written long before its use is not moved down to it.
func (b *Builder) KeepOrder() {
	if b.Target.KeepsOrder {
		b.here(Instr{Op: KeepOrder, Type: Type{I32, 1}})
	}
}

// LoadMatrices has a warp of 32 load 1, 2 or 4 matrices of 8 by 8 halves from a local buffer, and returns this thread's word of each.
// Thread 8m+r gives the place of row r of matrix m, which is 16 aligned bytes. Thread 4r+w gets halves 2w and 2w+1 of row r,
// or, if transposed, of column r.
func (b *Builder) LoadMatrices(row Address, count int, transposed bool) (words []*Instr) {
	all := b.here(Instr{Op: LoadMatrices, Type: Type{U32, count}, Buffer: row.Buffer, Bits: uint64(flag(transposed))}, row.Index)
	for i := range count {
		words = append(words, b.Lane(all, i))
	}
	return words
}
