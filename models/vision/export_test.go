package vision

// SavedName returns what gives each tensor its name in the folder that Save writes.
func (m *Model) SavedName() func(string) string {
	if s, _ := m.saved(); s.Name != nil {
		return s.Name
	}
	return func(name string) string { return name }
}
