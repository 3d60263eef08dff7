package vision

import "fmt"

// SaveLoRA writes the adapters of nn.AddLoRA as a folder that peft and [Load] read. A new head, and any other module whose own weights
// have changed, is written whole, as one of peft's modules_to_save.
func (m *Model) SaveLoRA(folder string) error {
	s, err := m.saved()
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return s.SaveLoRA(folder)
}

// LoadLoRA gives the model an adapter of peft, from a folder or the hub, to train further, and freezes the rest.
// If that has a head, call [Model.NewHead] first. To use an adapter, just [Load] it.
func (m *Model) LoadLoRA(name string) error {
	s, err := m.saved()
	if err != nil {
		return fmt.Errorf("cannot load %s: %w", name, err)
	}
	return s.LoadLoRA(name)
}
