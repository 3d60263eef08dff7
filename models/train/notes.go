package train

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/weights"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The notes that a run adds. A flag's is under its name, with the dash.
const (
	samplesNote = "the samples"
	weightsNote = "the pretrained weights"
	flagsNote   = "the flags" // says that every flag is noted, so one that is not came to the program later
	digestMark  = "sha256:"
)

// MayChange names flags that do not change what is learnt, so that a run resumes with other values of them.
// -checkpoint, -resume, -tensorboard, -epochs and -steps always may. With "data", it resumes on other data.
// It panics if there is no such flag.
func (r *Run) MayChange(names ...string) {
	for _, name := range names {
		if name != "data" {
			lookup("MayChange", name)
		}
		r.free = append(r.free, name)
	}
}

// NoteFlags adds the present values of flags to the Notes, as they are written. Of any other flag that takes text,
// which may be a password, a checkpoint holds only a digest. It panics if there is no such flag.
func (r *Run) NoteFlags(names ...string) {
	for _, name := range names {
		r.note("-"+name, lookup("NoteFlags", name).Value.String())
	}
	r.plain = append(r.plain, names...)
}

// Inherit gives flags that take numbers, and are not on the command line, the values that they had in the run that is resumed.
// It is for those whose defaults the program works out, perhaps otherwise than an earlier release. It panics if there is no such flag.
func (r *Run) Inherit(names ...string) {
	if !r.Resume {
		return
	}
	f, err := weights.Open(r.Path)
	if err != nil {
		return // Start reports it
	}
	defer f.Close()
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for _, name := range names {
		if saved, noted := f.Metadata["notes.-"+name].(string); noted && !given[name] {
			_ = lookup("Inherit", name).Value.Set(saved) // and Start reports one that differs
		}
	}
}

// NoteData makes the run resume only on data with the same content, such as a text, wherever the flag -data
// says that it lies. Without it [Run.Fit] takes a checksum of the samples, or of 256 MiB from all over them.
func (r *Run) NoteData(content string) { r.data = digest(content) }

// NoteWeights lets the run resume with another name in the flag -model, or in the note "model", if that leads to
// the same weights, as after a move. It notes a digest of the first values of each, so call it before they change.
func (r *Run) NoteWeights(pretrained any) {
	const values = 64
	tensors, starts := state.Of(pretrained), []*tensor.Tensor{}
	for _, name := range tensors.Names() {
		t := tensors[name].Detach()
		starts = append(starts, t.Reshape(t.Size()).Narrow(0, 0, min(t.Size(), values)).Cast(tensor.Float32))
	}
	tensor.Realize(starts...)
	var all []float32
	for _, start := range starts {
		all = append(all, start.Float32s()...)
	}
	r.note(weightsNote, digest(fmt.Sprint(all)))
}

func lookup(op, name string) *flag.Flag {
	f := flag.Lookup(name)
	if f == nil {
		panic(tensor.Errorf(op, "there is no flag -%s", name))
	}
	return f
}

func (r *Run) note(key, value string) {
	if r.Notes == nil {
		r.Notes = map[string]string{}
	}
	r.Notes[key] = value
}

// noteSettings notes the samples and the flags.
func (r *Run) noteSettings() {
	switch {
	case slices.Contains(r.free, "data"):
		delete(r.Notes, samplesNote)
	case r.data != "":
		r.note(samplesNote, r.data)
	case r.samples != nil:
		r.note(samplesNote, fingerprint(*r.samples))
	}
	if r.flags == nil {
		return
	}
	r.note(flagsNote, "all")
	r.flags.VisitAll(func(f *flag.Flag) {
		switch {
		case slices.Contains(r.plain, f.Name):
			r.note("-"+f.Name, f.Value.String())
		case slices.Contains(r.free, f.Name), f.Name == "data" && r.Notes[samplesNote] != "":
		default:
			r.note("-"+f.Name, valueOf(f))
		}
	})
}

func valueOf(f *flag.Flag) string {
	if getter, ok := f.Value.(flag.Getter); ok {
		switch getter.Get().(type) {
		case bool, int, int64, uint, uint64, float64, time.Duration:
			return f.Value.String()
		}
	}
	return digest(f.Value.String())
}

func digest(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%s%.8x", digestMark, sha256.Sum256([]byte(text)))
}

// checkNotes returns an error that lists how this run differs from the one in the checkpoint.
func (r *Run) checkNotes() error {
	f, err := weights.Open(r.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	var changes []string
	flagChanged, sameWeights := false, f.Metadata["notes."+weightsNote] == r.Notes[weightsNote]
	for _, key := range slices.Sorted(maps.Keys(r.Notes)) { // the flags come first
		saved, noted := f.Metadata["notes."+key].(string)
		now, asFlag := r.Notes[key], r.flagOf(key)
		if !noted && asFlag != nil && f.Metadata["notes."+flagsNote] != nil {
			saved, noted, now = asFlag.DefValue, true, asFlag.Value.String()
		}
		switch {
		case !noted || saved == now || saved == digest(now) || digest(saved) == now, key == weightsNote, sameWeights && (key == "-model" || key == "model"):
			continue
		case key == samplesNote && flagChanged: // which is the likely cause
		case key == samplesNote && r.flagOf("-data") != nil:
			changes = append(changes, "other -data")
		case key == samplesNote:
			changes = append(changes, "other samples")
		case strings.HasPrefix(saved, digestMark) || strings.HasPrefix(now, digestMark):
			changes = append(changes, "another "+key)
		default:
			changes = append(changes, fmt.Sprintf("%s %q, not %q", key, saved, now))
		}
		flagChanged = flagChanged || asFlag != nil
	}
	if changes == nil {
		return nil
	}
	return fmt.Errorf("%s was trained with %s", r.Path, strings.Join(changes, "\n  and with "))
}

// flagOf returns the flag that a note is of, or nil.
func (r *Run) flagOf(key string) *flag.Flag {
	if name, dashed := strings.CutPrefix(key, "-"); dashed && r.flags != nil {
		return r.flags.Lookup(name)
	}
	return nil
}

// fingerprinted is about the most bytes that fingerprint reads, since they may come from files that take long to decode.
const fingerprinted = 256 << 20

// fingerprint returns a checksum of the samples or, if they are many, of their shapes and of stretches spread evenly over them.
func fingerprint(samples datasets.Split) string {
	const stretches = 16
	sum, n, rowBytes := crc32.NewIEEE(), samples.Len(), 0
	for _, t := range present(samples.X, samples.Y) {
		fmt.Fprint(sum, t.Shape())
		rowBytes += t.Size() / n * t.DType().Size()
	}
	rows := max(fingerprinted/stretches/max(rowBytes, 1), 1) // in a stretch
	all := samples.Slice(0, n)                               // which is fetched from a GPU once, for all its slices
	for i := range stretches {
		start, end := i*n/stretches, (i+1)*n/stretches
		for x, y := range all.Slice(start, min(end, start+rows)).Batches(rows) {
			for _, t := range present(x, y) {
				t.ViewBytes(func(data []byte) { sum.Write(data) })
			}
		}
	}
	return fmt.Sprintf("%d, with the checksum %08x", n, sum.Sum32())
}

func present(x, y *tensor.Tensor) []*tensor.Tensor {
	if y == nil {
		return []*tensor.Tensor{x}
	}
	return []*tensor.Tensor{x, y}
}
