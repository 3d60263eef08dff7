package vision

import (
	"encoding/json"
	"fmt"

	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/state"
)

// Notes returns the notes with which a state.Checkpoint of a ResNet becomes a file that Load takes.
func (m *Model) Notes() map[string]string {
	parts, notes := m.noted(), map[string]string{}
	if network, ok := m.Network.(*resnet.Model); ok {
		parts["resnet"] = network.Config
	}
	if m.Problem == "" {
		delete(parts, "problem")
	}
	for key, part := range parts {
		text, _ := json.Marshal(part) // these are plain numbers and strings
		notes[key] = string(text)
	}
	return notes
}

func (m *Model) noted() map[string]any {
	return map[string]any{"labels": &m.Labels, "preprocessor": &m.Preprocessor, "problem": &m.Problem}
}

// readFile reads a ResNet, and any notes that were saved with it.
func (m *Model) readFile(path string) error {
	f, err := state.Open(path)
	if err != nil {
		return err
	}
	for key, part := range m.noted() {
		if note, ok := f.Metadata["notes."+key].(string); ok {
			if err := json.Unmarshal([]byte(note), part); err != nil {
				return fmt.Errorf("%s: the note %q is damaged: %w", path, key, err)
			}
		}
	}
	if f.Metadata["notes.preprocessor"] == nil {
		if m.Preprocessor, err = torchvision(path); err != nil {
			return err
		}
	}
	m.Network, err = resnet.Load(path)
	return err
}
