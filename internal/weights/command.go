package weights

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Convert writes the checkpoint at one path to another, with its metadata if that is safetensors.
// Any other format gets the tensors alone, as load_state_dict wants them, and never replaces the only copy of the rest.
func Convert(warnings io.Writer, from, to string) error {
	f, err := Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := Supported(f.Entries); err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	if len(f.Entries) == 0 {
		fmt.Fprintf(warnings, "tinyrepl: warning: %s holds no tensors; `tinyrepl inspect` lists its other values\n", from)
	}
	if ext := extension(to); ext == ".safetensors" || writers[ext] == nil {
		return Save(to, f.Entries, f.textMetadata())
	}
	if f.Metadata["format"] == "pt" { // which writeSafetensors adds to every file
		delete(f.Metadata, "format")
	}
	if left := sortedKeys(f.Metadata); len(left) > 0 && sameFile(from, to) {
		return fmt.Errorf("cannot convert %s in place: only a .safetensors file keeps the values that are not tensors, such as %q", from, left[0])
	}
	return Save(to, f.Entries, nil)
}

// sameFile reports whether a checkpoint, which may be named by its folder, is in the file at path.
func sameFile(checkpoint, path string) bool {
	checkpoint, _ = locate(checkpoint) // it has been opened
	a, errA := os.Stat(checkpoint)
	b, errB := os.Stat(path)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// Inspect lists the tensors and the metadata of a checkpoint. If some tensors cannot be read, it
// lists them too, and then returns an error.
func Inspect(out io.Writer, path string) error {
	f, err := inBrief.open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var elements int
	for _, e := range f.Entries {
		elements += graph.Count(e.Shape)
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s: %s\ntensors: %d, with %d elements\n", path, f.Format, len(f.Entries), elements)
	for _, e := range f.Entries {
		kind := cmp.Or(e.Encoding, e.DType.String())
		fmt.Fprintf(w, "  %s\t%s\t%s\n", printable(e.Name), printable(kind), graph.Tuple(e.Shape))
	}
	fmt.Fprintf(w, "metadata: %d\n", len(f.Metadata))
	if err := w.Flush(); err != nil {
		return err
	}
	for _, key := range sortedKeys(f.Metadata) {
		if _, err := fmt.Fprintf(out, "  %s = %s\n", printable(key), brief(f.Metadata[key], 2)); err != nil {
			return err
		}
	}
	if err := Supported(f.Entries); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// printable quotes a name that would otherwise be invisible, or could steer the terminal.
func printable(name string) string {
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}
