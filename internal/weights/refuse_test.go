package weights

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/weights/pickle"
)

// Builders of files that no library would write.

func fields(values ...any) (data []byte) {
	for _, v := range values {
		data = must(binary.Append(data, binary.LittleEndian, v))
	}
	return data
}

func text(s string) []byte { return fields(uint64(len(s)), []byte(s)) }

func safetensors(header string, dataSize int) []byte {
	return append(text(header), make([]byte, dataSize)...)
}

func gguf(values [][]byte, tensors ...[]byte) []byte {
	head := fields([]byte(ggufMagic), uint32(3), uint64(len(tensors)), uint64(len(values)))
	return slices.Concat(head, slices.Concat(values...), slices.Concat(tensors...), make([]byte, 128))
}

func npy(dict string) []byte {
	return fields([]byte(npyMagic+"\x01\x00"), uint16(len(dict)), []byte(dict), make([]byte, 64))
}

// zipped deflates members, given as names and contents in turn.
func zipped(members ...string) []byte {
	var out bytes.Buffer
	z := zip.NewWriter(&out)
	for member := range slices.Chunk(members, 2) {
		must(io.WriteString(must(z.Create(member[0])), member[1]))
	}
	must(0, z.Close())
	return out.Bytes()
}

// torchWith returns a checkpoint of a pickle and one storage, "0", of 16 bytes.
func torchWith(pickled string) []byte {
	return zipped("a/data.pkl", pickled, "a/data/0", strings.Repeat("\x00", 16))
}

func tuple(items ...any) *pickle.Object { return &pickle.Object{Class: pickle.Tuple, Items: items} }

func dict(items ...any) *pickle.Object {
	d := &pickle.Object{Class: pickle.Dict}
	for pair := range slices.Chunk(items, 2) {
		d.Pairs = append(d.Pairs, pickle.Pair{Key: pair[0], Value: pair[1]})
	}
	return d
}

// fourFloats returns a tensor of that storage, with some of its arguments replaced, by their positions.
func fourFloats(changes map[int]any) *pickle.Object {
	o := pickledTensor(&Array{DType: graph.Float32, Shape: []int{4}}, "0")
	for i, value := range changes {
		o.Args[i] = value
	}
	return o
}

func pickled(v any) string { return string(pickle.Encode(v)) }

// doubling returns a pickle of a value in 2^levels places.
func doubling(v any, levels int) string {
	return strings.TrimSuffix(pickled(v), ".") + strings.Repeat("2\x86", levels) + "."
}

func refusals() map[string][]byte {
	f32 := func(name, shape string, from, to int) string {
		return fmt.Sprintf(`%q:{"dtype":"F32","shape":%s,"data_offsets":[%d,%d]}`, name, shape, from, to)
	}
	npyOf := func(descr, shape string) []byte {
		return npy(fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s}", descr, shape))
	}
	ggufOf := func(size uint64, kind uint32, offset uint64) []byte {
		return gguf(nil, fields(text("w"), uint32(1), size, kind, offset))
	}
	call := func(function pickle.Global, args ...any) []byte {
		return torchWith(pickled(&pickle.Object{Class: function, Args: args}))
	}
	tensorWith := func(changes map[int]any) []byte { return torchWith(pickled(fourFloats(changes))) }
	nestedArrays := fields(text("k"), uint32(ggufArray), bytes.Repeat(fields(uint32(ggufArray), uint64(1)), 1000))
	return map[string][]byte{
		"claims 200000000 bytes":                               fields(uint64(200_000_000), []byte(`{"a":`)),
		"claims 1099511627776 bytes":                           fields(uint64(1<<40), []byte(`{"a":`)),
		`two tensors are named "a"`:                            safetensors("{"+f32("a", "[1]", 0, 4)+","+f32("a", "[1]", 4, 8)+"}", 8),
		"starts at offset 2":                                   safetensors("{"+f32("a", "[1]", 0, 4)+","+f32("b", "[1]", 2, 6)+"}", 6),
		"takes 8 bytes":                                        safetensors("{"+f32("a", "[2]", 0, 4)+"}", 4),
		"5 bytes after its last":                               safetensors("{"+f32("a", "[1]", 0, 4)+"}", 9),
		"[-1 -1] is impossible":                                safetensors("{"+f32("a", "[-1,-1]", 0, 4)+"}", 4),
		"[4294967296 4294967296] is":                           safetensors("{"+f32("a", "[4294967296,4294967296]", 0, 0)+"}", 0),
		"lacks a dtype, a shape":                               safetensors("{"+f32("a", "null", 0, 4)+"}", 4),
		"is F8_E8M0, which is not":                             safetensors(`{"a":{"dtype":"F8_E8M0","shape":[1],"data_offsets":[0,1]}}`, 1),
		"exceeded max depth":                                   safetensors(`{"__metadata__":`+strings.Repeat("[", 20_000), 0),
		"GGUF version 1":                                       fields([]byte(ggufMagic), uint32(1), uint64(0)),
		"big-endian GGUF":                                      fields([]byte(ggufMagic), uint32(3<<24), uint64(0)),
		"header goes on past byte":                             gguf([][]byte{fields(text("k"), uint32(ggufArray), uint32(0), uint64(1<<60))}),
		"metadata is nested over":                              gguf([][]byte{nestedArrays}),
		"alignment is 0":                                       gguf([][]byte{fields(text("general.alignment"), uint32(4), uint32(0))}),
		"offset 4 is impossible":                               ggufOf(1, 0, 4),
		"not whole Q4_0 blocks":                                ggufOf(33, 2, 0),
		"is IQ4_NL, which is not":                              ggufOf(32, 20, 0),
		"is complex, which is not":                             npyOf("'<c8'", "(2,)"),
		"pickled Python objects":                               npyOf("'|O'", "()"),
		"an array of records":                                  npyOf("[('x', '<f4')]", "(2,)"),
		"4000000000000 bytes are need":                         npyOf("'<f4'", "(1000000, 1000000)"),
		"65 axes are over the limit":                           npyOf("'<f4'", "("+strings.Repeat("1,", 65)+")"),
		"zip archive of other files":                           zipped("readme.txt", "hello"),
		"more than one checkpoint":                             zipped("a/data.pkl", "N.", "b/data.pkl", "N."),
		`it lacks "a/data/0"`:                                  zipped("a/data.pkl", pickled(fourFloats(nil))),
		"16 bytes are needed from byte 0 on, and there are 3":  zipped("a/data.pkl", pickled(fourFloats(nil)), "a/data/0", "abc"),
		"16 bytes are needed from byte 4 on, and there are 16": tensorWith(map[int]any{1: 1}),
		"strides [-1] are impossible":                          tensorWith(map[int]any{3: tuple(-1)}),
		"unpacked size over the limit":                         tensorWith(map[int]any{2: tuple(1 << 40), 3: tuple(0)}),
		"negated lazily":                                       tensorWith(map[int]any{5: dict("neg", true)}),
		"shape or strides are missing":                         tensorWith(map[int]any{3: tuple()}),
		"is sparse":                                            call("torch._utils._rebuild_sparse_tensor", fourFloats(nil)),
		"a bare storage":                                       call("mylab.rebuild", fourFloats(nil).Args[0]),
		`two tensors are named "a.b"`:                          torchWith(pickled(dict("a.b", fourFloats(nil), "a", dict("b", fourFloats(nil))))),
		"containers are nested over":                           torchWith("N" + strings.Repeat("\x85", 100_000) + "."),
		"with their repeats written out":                       torchWith(doubling(fourFloats(nil), 60)),
		"the pickle takes 8000000 bytes":                       torchWith(strings.Repeat("]", 8_000_000)),
		"a reference to nothing":                               torchWith("h\x05."),
		"too few values":                                       torchWith("N(\x85."),
		"plain Python pickle":                                  []byte(pickled(dict("a", 1))),
		"unpack it first":                                      []byte("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"),
		"nothing but zeros":                                    make([]byte, 1000),
		`it starts with "Entry not found"`:                     []byte("Entry not found"),
		"web page":                                             []byte("\xef\xbb\xbf\n <HTML>"),
	}
}

func allocated() uint64 {
	total := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(total)
	return total[0].Value.Uint64()
}

// exercise reads all that a file holds, and fails if that takes more memory than its size justifies.
func exercise(t *testing.T, data []byte) error {
	before := allocated()
	f, err := inFull.parse(bytes.NewReader(data), int64(len(data)))
	if taken := allocated() - before; taken > uint64(64<<20+2000*len(data)) {
		t.Fatalf("a file of %d bytes took %d of memory", len(data), taken)
	}
	if err != nil {
		return err
	}
	f.textMetadata()
	if _, err := inBrief.parse(bytes.NewReader(data), int64(len(data))); err != nil {
		t.Fatalf("the file can be read in full, but not in brief: %v", err)
	}
	left := int64(1 << 20) // a few bytes may stand for very many, which would only slow the test
	for _, e := range f.Entries {
		if left -= e.Bytes(); e.Stream != nil && left >= 0 {
			written := &counter{w: io.Discard}
			if err := e.Stream(written); err != nil {
				return err
			} else if written.n != e.Bytes() {
				t.Fatalf("tensor %q gave %d bytes, want %d", e.Name, written.n, e.Bytes())
			}
		}
	}
	return Supported(f.Entries)
}

func TestRefusals(t *testing.T) {
	for want, data := range refusals() {
		wantError(t, exercise(t, data), want)
	}
}

func TestAwkwardPickles(t *testing.T) {
	tensor := strings.TrimSuffix(pickled(fourFloats(nil)), ".")[2:]
	object := func(class pickle.Global, args ...any) string {
		return pickled(&pickle.Object{Class: class, Args: args})
	}
	for what, c := range map[string]struct{ pickle, names string }{
		"a list that holds itself":     {"]2a" + tensor + "a.", "1"},
		"many repeats without tensors": {strings.TrimSuffix(doubling(1, 60), ".") + tensor + "\x86.", "1"},
		"Python 2's OrderedDict":       {object(orderedDict, tuple(tuple("w", fourFloats(nil)))), "w"},
		"an early Parameter":           {object("torch.nn.parameter.Parameter", fourFloats(nil)), BareName},
		"an attribute of an instance":  {"cmylab\nState\n)\x81}U\x03ema" + tensor + "sb.", "ema"},
		"a dict with equal attributes": {"cmylab\nEasy\n)\x81U\x01w" + tensor + "s}U\x01w" + tensor + "sb.", "w"},
	} {
		data := torchWith(c.pickle)
		f, err := inFull.parse(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			t.Errorf("%s: %v", what, err)
		} else if got := strings.Join(sortedKeys(digests(t, f.Entries)), " "); got != c.names {
			t.Errorf("%s: the names are %q, want %q", what, got, c.names)
		}
	}
}

func TestCallsAreOnlyData(t *testing.T) {
	data := torchWith(pickled(dict("x", &pickle.Object{Class: "builtins.print", Args: []any{"hello"}})))
	if got := must(inFull.parse(bytes.NewReader(data), int64(len(data)))).Metadata["x"]; got != "builtins.print('hello')" {
		t.Errorf("got %v", got)
	}
}

// seeds returns the samples and the refused files that are small, and that keep accepts.
func seeds(keep func(data []byte) bool) (all [][]byte) {
	for _, path := range must(filepath.Glob(sample("*.*"))) {
		all = append(all, must(os.ReadFile(path)))
	}
	for _, data := range refusals() {
		all = append(all, data)
	}
	return slices.DeleteFunc(all, func(data []byte) bool { return len(data) < 9 || len(data) > 10_000 || !keep(data) })
}

func fuzzFiles(f *testing.F, offset int, magic string) {
	for _, data := range seeds(func(data []byte) bool { return bytes.HasPrefix(data[offset:], []byte(magic)) }) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) { _ = exercise(t, data) })
}

func FuzzSafetensors(f *testing.F) { fuzzFiles(f, 8, "{") }
func FuzzGGUF(f *testing.F)        { fuzzFiles(f, 0, ggufMagic) }
func FuzzNpy(f *testing.F)         { fuzzFiles(f, 0, npyMagic) }
func FuzzZip(f *testing.F)         { fuzzFiles(f, 0, "PK") }
func FuzzLegacyTorch(f *testing.F) { fuzzFiles(f, 0, "\x80\x02") }

// FuzzPickle changes the pickle inside an archive, where a checksum would stop FuzzZip.
func FuzzPickle(f *testing.F) {
	for _, data := range seeds(func(data []byte) bool { return bytes.HasPrefix(data, []byte("PK")) }) {
		if z, err := zip.NewReader(bytes.NewReader(data), int64(len(data))); err == nil {
			for _, m := range z.File {
				if strings.HasSuffix(m.Name, "data.pkl") && m.UncompressedSize64 < 10_000 {
					f.Add(must(io.ReadAll(must(m.Open()))))
				}
			}
		}
	}
	storage := make([]byte, 256)
	f.Fuzz(func(t *testing.T, pickled []byte) {
		members := []member{memberOf("a/data.pkl", pickled)}
		for key := range 20 {
			members = append(members, memberOf(fmt.Sprint("a/data/", key), storage))
		}
		var data bytes.Buffer
		check(t, writeZip(&data, members))
		_ = exercise(t, data.Bytes())
	})
}

func FuzzIndex(f *testing.F) {
	f.Add(must(os.ReadFile(sample("sharded/model.safetensors.index.json"))))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		x, err := parseIndex(data)
		for _, shard := range x.WeightMap {
			if err == nil && !filepath.IsLocal(shard) {
				t.Errorf("the shard %q is accepted", shard)
			}
		}
	})
}
