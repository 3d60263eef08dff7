package datasets

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tinyrepl/tinyrepl/datasets/internal/jsonl"
	"github.com/tinyrepl/tinyrepl/datasets/internal/parquet"
)

const hubTrain = "testdata/hub/data/train-*.parquet"

// asJSON returns a value as testdata/record_parquet.py writes it.
func asJSON(v any) any {
	switch v := v.(type) {
	case []byte:
		return hex.EncodeToString(v)
	case time.Time:
		return v.Format("2006-01-02 15:04:05.000")
	case float32:
		return float64(v)
	case string:
		return v
	}
	if fields, ok := asRecord(v); ok {
		converted := map[string]any{}
		for key, field := range fields {
			converted[key] = asJSON(field)
		}
		return converted
	} else if list := reflect.ValueOf(v); list.Kind() == reflect.Slice {
		converted := []any{}
		for i := range list.Len() {
			converted = append(converted, asJSON(list.Index(i).Interface()))
		}
		return converted
	}
	return v
}

func TestParquetReadsAsInPyArrow(t *testing.T) {
	want := must(ReadRecords("testdata/types.jsonl.zst"))
	equal(t, "rows", want.Len(), 150)
	for _, codec := range strings.Fields("snappy zstd gzip lz4 none") {
		got := must(ReadRecords("testdata/types." + codec + ".parquet"))
		equal(t, codec, got, want)
		for i := range want.Len() {
			for key, v := range want.Row(i) {
				equal(t, fmt.Sprint(codec, " ", i, " ", key), fmt.Sprintf("%#v", asJSON(got.Row(i)[key])), fmt.Sprintf("%#v", asJSON(v)))
			}
		}
	}
	wantError(t, errorOf(ReadRecords("testdata/brotli.parquet")), "brotli.parquet: row 1", "BROTLI", "write it with snappy")
}

func TestRecordsOfTheHub(t *testing.T) {
	r := must(ReadRecords(hubTrain))
	equal(t, "records", r, `{20 rows of ["n" "image" "label" "point" "objects"]}`)
	equal(t, "classes", r.Classes, "map[label:[zebra ant moth] objects.kind:[leg wing]]")
	row := r.Row(14)
	equal(t, "row", fmt.Sprint(row.Int("label"), row.Float("n"), row.Tensor("point").Float32s(), row.Record("objects").Ints("kind")), "2 14 [7 0.1] [1 1]")
	equal(t, "image", must(row.Image("image", Size(1))).Ints(), "[14 0 255]")
	wantError(t, errorOf(row.Image("n")), `"n" is a int, not bytes`)
	wantPanic(t, `there is no "text" among ["image" "label"`, func() { row.Text("text") })

	images := must(r.Images("image", "label", Size(2)))
	equal(t, "images", images, "{X: uint8 (20, 3, 2, 2), Y: int64 (20,)}")
	for x, y := range images.Slice(4, 6).Batches(2, CenterCrop(1)) {
		equal(t, "a batch", fmt.Sprint(x.Ints(), y.Ints()), "[4 0 255 5 0 255] [1 2]")
	}
	wantError(t, errorOf(r.Images("image", "point")), "train-00000-of-00002.parquet: row 1", "not an int")

	equal(t, "selected", must(ReadRecords(hubTrain, Select("label", "n"))).Row(4), "map[label:1 n:4]")
	wantError(t, errorOf(ReadRecords(hubTrain, Select("lable"))), `no column "lable" among ["n" "image"`)
	wantError(t, errorOf(ReadRecords(hubTrain, MaxBytes(1000))), "OpenStream")
	wantError(t, errorOf(ReadRecords("testdata/hub")), "several splits", filepath.FromSlash("testdata/hub/data/*train*"))
	wantError(t, errorOf(ReadRecords("testdata/hub/*.parquet")), "no file matches")
}

func TestRecordsOfAFolder(t *testing.T) {
	folder := folderOf(t, map[string][]byte{
		"b/0.jsonl.gz": gzipOf([]byte(`{"n": 2, "late": 1}`)), "a.jsonl": []byte(`{"n": 1}`), "c.jsonl": nil,
		"README.md": []byte("#"), "info.json": []byte(`{"n": 9}`), ".cache/a.jsonl": []byte(`{"n": 9}`),
	})
	r := must(ReadRecords(folder))
	equal(t, "rows", fmt.Sprint(r.rows, r.Columns), "[map[n:1] map[late:1 n:2]] [n late]")
	equal(t, "selected", must(ReadRecords(folder, Select("late"))).rows, "[map[] map[late:1]]")
	wantError(t, errorOf(ReadRecords(t.TempDir())), "holds no file")
}

func TestJSONAsPeopleSaveIt(t *testing.T) {
	const a, b = `{"z": "}\"{NaN", "a": [1, 2.5], "n": 9007199254740993}`, `{"z": "é\\", "a": [NaN, -Infinity], "n": null}`
	const clean = a + "\n" + b + "\n"
	for name, text := range map[string]string{
		"clean": clean, "no last newline": a + "\n" + b, "CRLF": a + "\r\n" + b + "\r\n", "CR": a + "\r" + b, "blank lines": "\n" + a + "\n \n\n" + b + "\n\n",
		"marks": "\ufeff" + a + "\n\ufeff" + b, "array": "[" + a + "," + b + "]", "commas": a + ",\n" + b + ",\n",
		"indented": "[\n" + strings.ReplaceAll(a+",\n"+b, ", ", ",\n  ") + "\n]\n", "gzip": string(gzipOf([]byte(clean))),
		"UTF-16": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
	} {
		r := must(ReadRecords(fileOf(t, text)))
		equal(t, name, fmt.Sprint(r.Columns, r.rows), `[z a n] [map[a:[1 2.5] n:9007199254740993 z:}"{NaN] map[a:[NaN -Inf] n:<nil> z:é\]]`)
	}
	packed, zstd := gzipOf([]byte(strings.Repeat(clean, 9))), must(os.ReadFile("testdata/types.jsonl.zst"))
	for text, want := range map[string]string{
		"":                                     "has no records",
		a + "\r\n\r\n{\"a\": 1\r\n" + clean:    "file: line 3: the record is cut off",
		a + "\n{\"a\": \"x\n" + clean:          "file: line 2: the record is cut off",
		a + "\n{\"a\":\n1,\n}":                 "file: line 4: it is not valid JSON",
		"{'a': 1}":                             "file: line 1: it is not valid JSON",
		clean + "{\"a\": \"\xe9\"}":            "file: line 3: it is not UTF-8",
		"[" + clean:                            "its array has no closing ]",
		"a,b\n1,2":                             `file: line 1: "a,b" is not a record`,
		"[1, 2]":                               `"1, 2]" is not a record`,
		string(packed[:len(packed)-3]):         "cut off",
		string(zstd[:len(zstd)-9]):             "cut off",
		"version https://git-lfs.github.com/…": "git lfs pull",
	} {
		wantError(t, errorOf(ReadRecords(fileOf(t, text))), want)
	}
}

// readParquet reads at most so many rows that a test stays quick.
func readParquet(data []byte) error {
	f, err := parquet.Open(bytes.NewReader(data), int64(len(data)), nil)
	for i := 0; err == nil && i < min(len(f.Groups), 10); i++ {
		rows := f.Rows(f.Groups[i])
		for n := 0; err == nil && n < min(f.Groups[i].Rows, 200); n++ {
			_, err = rows.Next()
		}
	}
	return err
}

func TestDamagedParquetIsAnError(t *testing.T) {
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for _, codec := range strings.Fields("snappy zstd lz4 none") {
		file := must(os.ReadFile("testdata/types." + codec + ".parquet"))
		wantError(t, errorOf(OpenStream(fileOf(t, string(file[:len(file)/2])))), "file: the file is cut off")
		for range 50 {
			damaged := slices.Clone(file)
			copy(damaged[random.IntN(len(file)):], "\xff\xff\xff\xff\x07"[random.IntN(5):])
			wantModestMemory(t, 32<<20, func() {
				if readParquet(damaged) != nil {
					refused++
				}
			})
		}
	}
	if refused < 100 {
		t.Errorf("only %d of 200 damaged files were refused", refused)
	}
	checked := must(os.ReadFile("testdata/types.gzip.parquet"))
	checked[70] ^= 1
	wantError(t, errorOf(ReadRecords(fileOf(t, string(checked)))), `file: row 1: column "bool_"`, "checksum")
	for _, footer := range []string{"\x29\xfc\xff\xff\xff\xff\x07", strings.Repeat("\xfc", 1<<20), "\xf9" + strings.Repeat("\x19", 1<<20)} {
		file := append(binary.LittleEndian.AppendUint32([]byte("PAR1"+footer), uint32(len(footer))), "PAR1"...)
		wantError(t, readParquet(file), "its footer cannot be read")
	}
}

func FuzzParquet(f *testing.F) {
	for _, path := range append(must(filepath.Glob("testdata/*.parquet")), must(filepath.Glob(hubTrain))...) {
		f.Add(must(os.ReadFile(path)))
	}
	f.Fuzz(func(_ *testing.T, data []byte) { _ = readParquet(data) })
}

func FuzzJSONLines(f *testing.F) {
	f.Add([]byte("\ufeff[{\"a\": [1, NaN, {\"b\": \"\\\"}\"}]},\r\n{\"c\": null}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for s := jsonl.NewScanner(bytes.NewReader(data)); ; {
			text, _, err := s.Next()
			if err != nil {
				return
			}
			if fields, _, err := jsonl.Decode(text); err == nil {
				equal(t, "the number of keys", len(slices.Compact(slices.Sorted(slices.Values(jsonl.Keys(text))))), len(fields))
			}
		}
	})
}

func TestTableOfRecords(t *testing.T) {
	describe := func(table *Table) string {
		return fmt.Sprint(table.Features, table.Classes, table.X.Float32s(), table.Y.Ints())
	}
	const csv = "x,isle,ok,size.w,y\n1.234,b,true,1,cat\n,a,false,2,ant\n3,b,true,3e-9,cat\n4,a,true,,ant\n"
	lines := fileOf(t, `{"x": 1.234, "isle": "b", "ok": true, "size": {"w": 1}, "y": "cat", "tags": ["t"]}
		{"y": "ant", "isle": "a", "ok": false, "size": {"w": 2.0}}

		{"x": 3, "isle": "b", "ok": true, "size": {"w": 3e-9}, "y": "cat"}
		{"x": 4, "isle": "a", "ok": true, "size": null, "y": "ant"}`)
	got := must(ReadTable(lines, Label("y"), Missing(-1)))
	equal(t, "JSON Lines", describe(got), describe(must(ReadTable(fileOf(t, csv), Label("y"), Missing(-1)))))
	equal(t, "left out", got.LeftOut, `[column "tags": it holds bytes, or lists that are not of numbers]`)
	wantError(t, errorOf(ReadTable(lines, Label("y"))), `file: line 2, column "x": "" is a missing value`)
	wantError(t, errorOf(ReadTable(lines, Label("y"), Missing(0), Decimal(','))), "decimal comma")
	wantError(t, errorOf(ReadTable(lines, Label("tags"))), `column "tags" cannot be part of a table`)
	wantError(t, errorOf(CSV(lines, Label("y"))), "use ReadTable")
	wantError(t, errorOf(ReadTable(fileOf(t, `{"x": 1, "y": 1} {"x": [1], "y": 0}`), Label("y"))), "it is a list, but a single value in line 1")

	equal(t, "pandas", must(ReadTable(fileOf(t, `{"x": 1, "y": 1, "__index_level_0__": 7}`), Label("y"))).Features, "[x]")

	hub := must(ReadTable("testdata/hub/data/test*", Label("label"), Features("point")))
	equal(t, "Parquet", describe(hub), "[point[0] point[1]] [zebra ant moth] [10 0.1 10.5 0.1 11 0.1] [2 0 1]")
	again := must(ReadTable(hubTrain, Label("label"), Features(hub.Features...), Classes(hub.Classes...)))
	equal(t, "encoded alike", again.Y.Ints()[:4], "[0 1 2 0]")
}
