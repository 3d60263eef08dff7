package weights

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A .npy file is a version, the length of a Python dict literal, the dict, and the data.
// A .npz file is a zip archive of them.

const (
	npyMagic     = "\x93NUMPY"
	maxNpyHeader = 1 << 16
	maxNpyText   = 1 << 24 // bytes of an array of strings that is read as metadata
)

var (
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]+)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// An npyHeader describes an array. Its dtype is not set, since there may be none for the code.
type npyHeader struct {
	view
	code string // such as "f4"; empty for records
}

func readNpyHeader(b *blob) (h npyHeader, err error) {
	r := b.scanner()
	if string(r.Bytes(uint64(len(npyMagic)))) != npyMagic {
		r.Failf("it is not a NumPy array")
	}
	lengthSize := 4
	if major, minor := r.Uint(1), r.Uint(1); major == 1 {
		lengthSize = 2
	} else if major != 2 && major != 3 {
		r.Failf(".npy version %d.%d is not supported", major, minor)
	}
	length := r.Uint(lengthSize)
	if length > maxNpyHeader {
		r.Failf("the header claims %d bytes, which is over the limit of %d", length, maxNpyHeader)
	}
	text := string(r.Bytes(length))
	descr, order, shape := npyDescr.FindStringSubmatch(text), npyOrder.FindStringSubmatch(text), npyShape.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		r.Failf("the header is damaged: it lacks descr, fortran_order or shape")
		return h, r.Err()
	}
	h.code, h.bigEndian, h.offset = descr[2], descr[1] == ">", r.Offset()
	for _, field := range strings.Fields(strings.ReplaceAll(shape[1], ",", " ")) {
		size, err := strconv.Atoi(strings.TrimSuffix(field, "L")) // Python 2's long
		if err != nil {
			return h, fmt.Errorf("the header is damaged: %.40q is not the size of an axis", field)
		}
		h.shape = append(h.shape, size)
	}
	if order[1] == "True" {
		h.strides = columnMajor(h.shape)
	}
	return h, checkShape(h.shape)
}

func (h npyHeader) array(b *blob) (*Array, error) {
	var known bool
	if h.dtype, known = dtypeNamed(h.code, numpyName); known {
		return h.view.array(b)
	}
	a := &Array{Shape: h.shape, Encoding: "NumPy's type " + h.code}
	switch {
	case h.code == "":
		a.Encoding = "an array of records"
	case h.code[0] == 'c':
		a.Encoding = "complex"
	case h.code[0] == 'O':
		a.Encoding = "an array of pickled Python objects"
	case h.code[0] == 'U', h.code[0] == 'S':
		a.Encoding = "an array of strings"
	}
	return a, nil
}

// text returns an array of strings with no axis or one, as a string or a []string, and nil for any other array.
func (h npyHeader) text(b *blob) (any, error) {
	unit := map[string]graph.DType{"S": graph.Uint8, "U": graph.Uint32}
	kind, digits := h.code[:min(1, len(h.code))], h.code[min(1, len(h.code)):]
	dtype, isText := unit[kind]
	width, _ := strconv.Atoi(digits)
	count := graph.Count(h.shape)
	if !isText || len(h.shape) > 1 || width <= 0 || width > maxNpyText/dtype.Size()/max(count, 1) {
		return nil, nil
	}
	a, err := view{dtype: dtype, shape: []int{count, width}, offset: h.offset, bigEndian: h.bigEndian}.array(b)
	var data bytes.Buffer
	if err == nil {
		err = a.Stream(&data)
	}
	if err != nil {
		return nil, err
	}
	texts := make([]string, count)
	for i := range texts {
		text := data.Next(width * dtype.Size())
		if kind == "U" {
			runes := make([]rune, width)
			for j := range runes {
				runes[j] = rune(dtype.Get(text, j))
			}
			text = []byte(string(runes))
		}
		texts[i] = string(bytes.TrimRight(text, "\x00"))
	}
	if len(h.shape) == 0 {
		return texts[0], nil
	}
	return texts, nil
}

func readNpy(f *File, b *blob) error {
	f.Format = "npy"
	h, err := readNpyHeader(b)
	if err != nil {
		return err
	}
	a, err := h.array(b)
	f.Entries = []Entry{{BareName, a}}
	return err
}

func readNpz(f *File, z *archive) error {
	f.Format = "npz"
	for _, member := range z.names {
		if name, isArray := strings.CutSuffix(member, ".npy"); isArray {
			if err := readNpzMember(f, z, name); err != nil {
				return inTensor(name, err)
			}
		}
	}
	return nil
}

func readNpzMember(f *File, z *archive, name string) error {
	b, err := z.open(name + ".npy")
	if err != nil {
		return err
	}
	h, err := readNpyHeader(b)
	if err != nil {
		return err
	}
	if text, err := h.text(b); text != nil || err != nil {
		f.Metadata[name] = text
		return err
	}
	a, err := h.array(b)
	f.Entries = append(f.Entries, Entry{name, a})
	return err
}

func writeNpy(w io.Writer, entries []Entry, metadata map[string]string) error {
	if len(metadata) > 0 {
		return errNumpyMetadata
	}
	if len(entries) != 1 {
		return fmt.Errorf("a .npy file holds one tensor, not %d; use .npz", len(entries))
	}
	e := entries[0]
	if numpyName(e.DType) == "" {
		return fmt.Errorf("tensor %q is %v, which NumPy lacks; cast it, or use .safetensors", e.Name, e.DType)
	}
	var shape []byte
	for _, size := range e.Shape {
		shape = fmt.Appendf(shape, "%d,", size)
	}
	dict := fmt.Sprintf("{'descr': '<%s', 'fortran_order': False, 'shape': (%s), }", numpyName(e.DType), shape)
	header := []byte(npyMagic + "\x01\x00")
	dict += strings.Repeat(" ", -(len(header)+2+len(dict)+1)&63) + "\n"
	if _, err := w.Write(append(binary.LittleEndian.AppendUint16(header, uint16(len(dict))), dict...)); err != nil {
		return err
	}
	return e.Stream(w)
}

var errNumpyMetadata = errors.New("NumPy's formats have no place for metadata; use .safetensors")

func writeNpz(w io.Writer, entries []Entry, metadata map[string]string) error {
	if len(metadata) > 0 {
		return errNumpyMetadata
	}
	members := make([]member, len(entries))
	for i, e := range entries {
		members[i] = member{e.Name + ".npy", func(w io.Writer) error { return writeNpy(w, []Entry{e}, nil) }}
	}
	return writeZip(w, members)
}
