package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// An Option sets something that most callers leave out. Prefix, Rename and Skip apply to every
// call that takes options; each of the others names its calls.
type Option struct {
	name string
	set  func(*settings)
}

type settings struct {
	renames  []func(string) string
	prefixes []string
	skipped  []string

	partial, keepDType, lazy, packed bool
	metadata                         map[string]string
	shardSize                        int64
}

// configure applies the options of a call to op, which takes those that are named and those that choose names.
func configure(op string, opts []Option, takes ...string) *settings {
	takes = append(takes, "Prefix", "Rename", "Skip")
	s := &settings{metadata: map[string]string{}}
	for _, o := range opts {
		if !slices.Contains(takes, o.name) {
			panic(graph.Errorf(op, "%s does not apply; the options are %s", cmp.Or(o.name, "an empty option"), strings.Join(takes, ", ")))
		}
		o.set(s)
	}
	return s
}

// Prefix takes only the tensors under a name, and drops it from theirs: with Prefix("model"),
// "model.fc.weight" becomes "fc.weight". It is an error if there are none.
func Prefix(name string) Option {
	prefix := strings.TrimSuffix(name, ".") + "."
	return Option{"Prefix", func(s *settings) {
		if name == "" {
			return
		}
		s.prefixes = append(s.prefixes, prefix)
		s.renames = append(s.renames, func(name string) string {
			if rest, under := strings.CutPrefix(name, prefix); under {
				return rest
			}
			return ""
		})
	}}
}

// Rename gives each tensor the name that rename returns, and leaves out those for which that is "".
// Several Rename and Prefix options take effect in their order.
func Rename(rename func(name string) string) Option {
	if rename == nil {
		panic(graph.Errorf("Rename", "the function is nil"))
	}
	return Option{"Rename", func(s *settings) { s.renames = append(s.renames, rename) }}
}

// Skip leaves out the tensors that have, or are under, one of the names, after any renaming. In
// Apply it holds for the model too, so Skip("fc") keeps a new head in place of a saved one.
func Skip(names ...string) Option {
	names = slices.Clone(names)
	return Option{"Skip", func(s *settings) { s.skipped = append(s.skipped, names...) }}
}

// Partial lets Apply pass over names that only the model or only the Dict has, as PyTorch's
// strict=False does. A wrong shape is still an error, and so is having no name in common.
func Partial() Option { return Option{"Partial", func(s *settings) { s.partial = true }} }

// KeepDType makes Apply give the model's tensors the dtypes of the Dict's, instead of casting to the model's.
func KeepDType() Option { return Option{"KeepDType", func(s *settings) { s.keepDType = true }} }

// Lazy makes [Apply] leave each value in its file until it is first used, as [Load] does. So a model
// can be quantised one tensor at a time, without ever being in memory at full size.
func Lazy() Option { return Option{"Lazy", func(s *settings) { s.lazy = true }} }

// Packed makes Load and Open leave the quantised tensors of a GGUF file as they are stored. Each is
// Uint8, with its last axis split into blocks and the bytes of a block; see [File.Quantization].
// A Q4_K matrix of shape (rows, columns), for example, is (rows, columns/256, 144).
func Packed() Option { return Option{"Packed", func(s *settings) { s.packed = true }} }

// Metadata makes Save store notes beside the tensors. NumPy's formats have no place for them.
func Metadata(notes map[string]string) Option {
	notes = maps.Clone(notes)
	return Option{"Metadata", func(s *settings) { maps.Copy(s.metadata, notes) }}
}

// ShardSize makes Save write files of at most so many bytes of tensors, and an index of them.
// A larger tensor gets a file of its own. Load finds them by the path that Save was given.
//
// Shards are replaced atomically: the new ones get names that no index in the folder uses, then the index is replaced, and then
// the old ones are removed. A later save in one file takes precedence over shards, and leaves them in place.
func ShardSize(bytes int64) Option {
	if bytes <= 0 {
		panic(graph.Errorf("ShardSize", "the size is %d bytes, but must be positive", bytes))
	}
	return Option{"ShardSize", func(s *settings) { s.shardSize = bytes }}
}

func (s *settings) skips(name string) bool {
	return slices.ContainsFunc(s.skipped, func(skipped string) bool {
		return name == skipped || strings.HasPrefix(name, strings.TrimSuffix(skipped, ".")+".")
	})
}

// choose returns the values that the options keep, under their new names.
func choose[V any](s *settings, all map[string]V) (map[string]V, error) {
	chosen, origin := map[string]V{}, map[string]string{}
	names, kept := slices.Sorted(maps.Keys(all)), 0
	for _, old := range names {
		name, keep := s.rename(old)
		if !keep {
			continue
		}
		if kept++; s.skips(name) {
			continue
		}
		if other, taken := origin[name]; taken {
			return nil, fmt.Errorf("both %q and %q are renamed to %q", other, old, name)
		}
		chosen[name], origin[name] = all[old], old
	}
	if kept == 0 && len(s.prefixes) > 0 {
		return nil, fmt.Errorf("no tensor's name starts with %q; the first names are %q", strings.Join(s.prefixes, ""), names[:min(len(names), 3)])
	}
	return chosen, nil
}

func (s *settings) rename(name string) (renamed string, keep bool) {
	for _, rename := range s.renames {
		if name = rename(name); name == "" {
			return "", false
		}
	}
	return name, true
}
