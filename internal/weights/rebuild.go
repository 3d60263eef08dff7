package weights

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/weights/pickle"
)

// The functions by which PyTorch's pickles make dense tensors.
const (
	rebuildV1 = "torch._utils._rebuild_tensor"    // storage, offset, shape, strides
	rebuildV2 = "torch._utils._rebuild_tensor_v2" // and requires_grad, hooks, flags
	rebuildV3 = "torch._utils._rebuild_tensor_v3" // and requires_grad, hooks, dtype, flags
)

// A torchFile turns the objects of a pickle into arrays.
type torchFile struct {
	data      func(key string) (*blob, error)
	bigEndian bool
	views     map[string]*Array // so that tied weights are one array
	copied    int64             // bytes of the elements that were inside the pickle
}

// A storage is what a pickle says of a run of elements that is kept outside it.
type storage struct {
	key     string
	class   string // such as "Float"
	element int    // in bytes; 0 if the class is unknown
	count   int
	start   int // in elements: early versions could save a part of a storage
}

// otherStorages are the classes for which there is no dtype, and the size of their elements.
var otherStorages = map[string]struct {
	encoding string
	element  int
}{
	"Untyped": {"untyped", 1}, "ComplexFloat": {"complex64", 8}, "ComplexDouble": {"complex128", 16},
	"QInt8": {"qint8", 1}, "QUInt8": {"quint8", 1}, "QInt32": {"qint32", 4}, "QUInt4x2": {"quint4x2", 1}, "QUInt2x4": {"quint2x4", 1},
}

// storageOf reads the id ("storage", class, key, device, count), to which the old format adds a part.
func storageOf(o *pickle.Object) (s storage, ok bool) {
	kind, _ := pickle.At[string](o.Args, 0)
	class, _ := pickle.At[pickle.Global](o.Args, 1)
	s.key, _ = pickle.At[string](o.Args, 2)
	s.count, ok = pickle.At[int](o.Args, 4)
	if part, isPart := pickle.At[*pickle.Object](o.Args, 5); isPart {
		s.start, _ = pickle.At[int](part.Items, 1)
	}
	s.class = strings.TrimSuffix(lastName(class), "Storage")
	s.element = otherStorages[s.class].element
	if dtype, known := dtypeNamed(s.class, storageName); known {
		s.element = dtype.Size()
	}
	return s, ok && o.Class == pickle.Persistent && kind == "storage" && len(s.key) <= 256 && isCount(s.count) && isCount(s.start)
}

func isCount(n int) bool { return 0 <= n && n <= maxCount }

func lastName(g pickle.Global) string { return string(g[strings.LastIndexByte(string(g), '.')+1:]) }

var errTensorArguments = errors.New("the pickle is damaged: the tensor's storage, offset, shape or strides are missing")

// array returns the array that o stands for, or nil if o is no tensor.
func (t *torchFile) array(o *pickle.Object) (*Array, error) {
	for range 8 { // wrappers go only a few deep, and a damaged pickle's may form a cycle
		inner, _ := pickle.At[*pickle.Object](o.Args, 0)
		switch o.Class {
		case rebuildV1, rebuildV2, rebuildV3:
			return t.dense(o)
		case "torch._utils._rebuild_device_tensor_from_numpy", "torch._utils._rebuild_xla_tensor", "torch._utils._rebuild_device_tensor_from_cpu_tensor":
			return t.fromDevice(o)
		case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state":
		case "torch.nn.parameter.Parameter", "torch.autograd.variable.Variable":
			if data, ok := pickle.At[*pickle.Object](pickle.Items(o.State), 0); ok {
				inner = data
			}
		case "torch._tensor._rebuild_from_type", "torch._tensor._rebuild_from_type_v2", "torch.tensor._rebuild_from_type":
			function, _ := pickle.At[pickle.Global](o.Args, 0)
			if args, ok := pickle.At[*pickle.Object](o.Args, 2); ok && isRebuild(function) {
				inner = &pickle.Object{Class: function, Args: args.Items}
			}
		default:
			return unsupportedTensor(o), nil
		}
		if o = inner; o == nil {
			break
		}
	}
	return nil, errTensorArguments
}

func isRebuild(g pickle.Global) bool {
	return strings.HasPrefix(string(g), "torch.") && strings.HasPrefix(lastName(g), "_rebuild_")
}

var otherTensors = map[pickle.Global]string{
	"torch._utils._rebuild_sparse_tensor":          "sparse",
	"torch._utils._rebuild_qtensor":                "quantised by PyTorch",
	"torch._utils._rebuild_nested_tensor":          "nested",
	"torch._utils._rebuild_meta_tensor_no_storage": "a meta tensor without data",
	"torch._utils._rebuild_wrapper_subclass":       "a wrapper subclass such as DTensor",
	"torch.storage._load_from_bytes":               "pickled without torch.save",
}

// unsupportedTensor returns a description of o if it holds elements, so that they are not dropped in silence.
func unsupportedTensor(o *pickle.Object) *Array {
	if kind, ok := otherTensors[o.Class]; ok {
		return &Array{Encoding: kind}
	}
	if isRebuild(o.Class) {
		return &Array{Encoding: "made by " + string(o.Class)}
	}
	if o.Class != pickle.Persistent {
		return nil
	}
	if kind, _ := pickle.At[string](o.Args, 0); kind == "module" { // the old format's source code of a class
		return nil
	}
	return &Array{Encoding: "a bare storage"}
}

func (t *torchFile) dense(o *pickle.Object) (*Array, error) {
	reference, hasStorage := pickle.At[*pickle.Object](o.Args, 0)
	offset, hasOffset := pickle.At[int](o.Args, 1)
	shape, hasShape := intsAt(o.Args, 2)
	strides, hasStrides := intsAt(o.Args, 3)
	if !hasStorage || !hasOffset || !isCount(offset) || !hasShape || !hasStrides || len(strides) != len(shape) {
		return nil, errTensorArguments
	}
	s, ok := storageOf(reference)
	if !ok {
		return nil, errTensorArguments
	}
	dtype, encoding := elementType(o, s)
	if encoding != "" {
		return &Array{Shape: shape, Encoding: encoding}, checkShape(shape)
	}
	v := view{dtype, shape, strides, int64(s.start*s.element + offset*dtype.Size()), t.bigEndian}
	id := fmt.Sprint(v, s.key)
	if a := t.views[id]; a != nil {
		return a, nil
	}
	b, err := t.data(s.key)
	if err != nil {
		return nil, err
	}
	if err := b.holds(0, int64(s.count*s.element)); err != nil {
		return nil, err
	}
	if t.views == nil {
		t.views = map[string]*Array{}
	}
	t.views[id], err = v.array(b)
	return t.views[id], err
}

// elementType returns the dtype of a dense tensor, or else a name for what its elements are.
func elementType(o *pickle.Object, s storage) (dtype graph.DType, encoding string) {
	if flags := pickle.Pairs(o.Args[len(o.Args)-1]); len(flags) <= 2 {
		for _, flag := range flags {
			if name, _ := flag.Key.(string); name == "neg" {
				return 0, "negated lazily (call resolve_neg before saving)"
			}
		}
	}
	dtype, known := dtypeNamed(s.class, storageName)
	encoding = otherStorages[s.class].encoding
	if o.Class == rebuildV3 {
		name, _ := pickle.At[pickle.Global](o.Args, 6)
		encoding = lastName(name)
		dtype, known = dtypeNamed(encoding, graph.DType.String)
	}
	switch {
	case known:
		return dtype, ""
	case encoding == "":
		return 0, "of the storage type " + s.class
	}
	return 0, encoding
}

func intsAt(values []any, i int) ([]int, bool) {
	tuple, ok := pickle.At[*pickle.Object](values, i)
	if !ok {
		return nil, false
	}
	if size, ok := pickle.At[*pickle.Object](tuple.Args, 0); ok && tuple.Class == "torch.Size" {
		tuple = size
	}
	if tuple.Class != pickle.Tuple && tuple.Class != pickle.List || len(tuple.Items) > maxRank {
		return nil, false
	}
	ints := make([]int, len(tuple.Items))
	for j := range ints {
		if ints[j], ok = pickle.At[int](tuple.Items, j); !ok {
			return nil, false
		}
	}
	return ints, true
}

// fromDevice reads a tensor of a device without storages, such as a TPU: a copy on the CPU, and the dtype.
func (t *torchFile) fromDevice(o *pickle.Object) (a *Array, err error) {
	copied, ok := pickle.At[*pickle.Object](o.Args, 0)
	if !ok {
		return nil, errTensorArguments
	}
	if copied.Class == rebuildV2 || copied.Class == rebuildV3 {
		a, err = t.dense(copied)
	} else if v, stored, ok := numpyParts(copied); ok {
		data, _ := bytesOf(stored)
		t.copied += int64(len(data))
		a, err = v.inMemory(data)
	}
	dtype, _ := pickle.At[pickle.Global](o.Args, 1)
	if err == nil && (a == nil || a.DType.String() != lastName(dtype)) {
		a = &Array{Encoding: lastName(dtype) + " that its device saved as another type"}
	}
	return a, err
}
