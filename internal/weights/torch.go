package weights

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/weights/pickle"
	"github.com/tinyrepl/tinyrepl/internal/weights/scan"
)

// PyTorch writes a pickle in which each tensor is a view of a storage, and keeps the storages'
// bytes apart: as members of a zip archive, or, before version 1.6, after the pickle.

const (
	legacyMagic = "119547037146038801333356"

	// Decoding takes many times a pickle's size in memory, so it may not unpack as far as data may.
	maxPickleRatio = 32
	sparePickle    = 1 << 20
)

func readTorch(f *File, z *archive, folder string) error {
	f.Format = "PyTorch"
	b, err := z.open(folder + "data.pkl")
	if err != nil {
		return err
	}
	if limit := min(sparePickle+maxPickleRatio*z.file.size, scan.MaxHeader); b.size > limit {
		return fmt.Errorf("the pickle takes %d bytes, which is over the limit of %d", b.size, limit)
	}
	p, err := pickle.Decode(b.scanner())
	if err != nil {
		return err
	}
	t := &torchFile{data: func(key string) (*blob, error) { return z.open(folder + "data/" + key) }}
	if z.members[folder+"byteorder"] != nil {
		if t.bigEndian, err = isBigEndian(z, folder+"byteorder"); err != nil {
			return err
		}
	}
	if err := flatten(f, t, p.Value, b.size); err != nil {
		return err
	}
	if len(f.Entries) == 0 && z.members[folder+"constants/0"] != nil {
		return errors.New("it is a frozen TorchScript program, whose weights have no names")
	}
	return nil
}

func isBigEndian(z *archive, name string) (bool, error) {
	b, err := z.open(name)
	if err != nil {
		return false, err
	}
	r := b.scanner()
	order := string(r.Bytes(uint64(min(b.size, 16))))
	if order != "little" && order != "big" {
		r.Failf("the byte order %q is unknown", order)
	}
	return order == "big", r.Err()
}

// readLegacyTorch reads five pickles: a magic number, a version, facts of the machine, the saved
// value, and the keys of the storages. Each storage then follows its count of elements.
func readLegacyTorch(f *File, b *blob) error {
	f.Format = "PyTorch before 1.6"
	r := b.scanner()
	var pickles [5]pickle.Pickle
	for i := range pickles {
		var err error
		if pickles[i], err = pickle.Decode(r); err != nil {
			return err
		}
		if magic, _ := pickles[0].Value.(fmt.Stringer); magic == nil || magic.String() != legacyMagic {
			return errors.New("it is a plain Python pickle, not a file that torch.save wrote")
		}
	}
	storages, err := locateStorages(b, r.Offset(), pickle.Items(pickles[4].Value), pickles[3].Persistent)
	if err != nil {
		return err
	}
	return flatten(f, &torchFile{data: func(key string) (*blob, error) {
		if storages[key] == nil {
			return nil, fmt.Errorf("the file is incomplete: it lacks storage %q", key)
		}
		return storages[key], nil
	}}, pickles[3].Value, r.Offset())
}

func locateStorages(b *blob, offset int64, keys []any, references []*pickle.Object) (map[string]*blob, error) {
	known := map[string]storage{}
	for _, o := range references {
		if s, ok := storageOf(o); ok {
			known[s.key] = s
		}
	}
	blobs := map[string]*blob{}
	for i := range keys {
		key, _ := pickle.At[string](keys, i)
		s := known[key]
		if s.element == 0 {
			return nil, fmt.Errorf("storage %q is of an unknown type, so the data after it cannot be found", key)
		}
		size := int64(s.count * s.element)
		var count [8]byte
		if err := b.holds(offset, 8+size); err != nil {
			return nil, err
		}
		if _, err := b.raw.ReadAt(count[:], offset); err != nil {
			return nil, err
		}
		if stated := graph.Uint64.Get(count[:], 0); stated != uint64(s.count) {
			return nil, fmt.Errorf("the file is damaged: storage %q has %d elements, and should have %d", key, stated, s.count)
		}
		blobs[key] = plainBlob(b.raw, offset+8, size)
		offset += 8 + size
	}
	return blobs, nil
}

// writeTorch writes a dict of the tensors, and of the metadata beside them.
func writeTorch(w io.Writer, entries []Entry, metadata map[string]string) error {
	dict := &pickle.Object{Class: pickle.Dict}
	var storages []member
	for i, e := range entries {
		if _, clash := metadata[e.Name]; clash {
			return fmt.Errorf("%q names both a tensor and an item of metadata", e.Name)
		}
		key := strconv.Itoa(i)
		dict.Pairs = append(dict.Pairs, pickle.Pair{Key: e.Name, Value: pickledTensor(e.Array, key)})
		storages = append(storages, member{"archive/data/" + key, e.Stream})
	}
	for _, key := range sortedKeys(metadata) {
		dict.Pairs = append(dict.Pairs, pickle.Pair{Key: key, Value: metadata[key]})
	}
	return writeZip(w, append([]member{
		memberOf("archive/data.pkl", pickle.Encode(dict)),
		memberOf("archive/byteorder", []byte("little")),
		memberOf("archive/version", []byte("3\n")),
	}, storages...))
}

func pickledTensor(a *Array, key string) *pickle.Object {
	tuple := func(ints []int) *pickle.Object {
		t := &pickle.Object{Class: pickle.Tuple}
		for _, n := range ints {
			t.Items = append(t.Items, n)
		}
		return t
	}
	rebuild := func(function pickle.Global, class string, count int, more ...any) *pickle.Object {
		storage := &pickle.Object{Class: pickle.Persistent, Args: []any{"storage", pickle.Global(class), key, "cpu", count}}
		hooks := &pickle.Object{Class: orderedDict}
		args := []any{storage, 0, tuple(a.Shape), tuple(rowMajor(a.Shape)), false, hooks}
		return &pickle.Object{Class: function, Args: append(args, more...)}
	}
	if name := storageName(a.DType); name != "" {
		return rebuild(rebuildV2, "torch."+name+"Storage", graph.Count(a.Shape))
	}
	return rebuild(rebuildV3, "torch.storage.UntypedStorage", int(a.Bytes()), pickle.Global("torch."+a.DType.String()))
}
