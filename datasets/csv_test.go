package datasets

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

const cleanCSV = "width,unit price,kind\n1.5,1200,pear\n-0.25,3,apple\n2,40.75,pear\n"

func summary(t *Table) string { return fmt.Sprint(t.X.Shape(), t.X.Float32s(), t.Y.Float32s()) }

func TestCSVAsPeopleSaveIt(t *testing.T) {
	clean := must(CSV(fileOf(t, cleanCSV), Label("kind")))
	equal(t, "clean", summary(clean), "[3 2] [1.5 1200 -0.25 3 2 40.75] [1 0 1]")
	equal(t, "names", []any{clean.Features, clean.Classes}, "[[width unit price] [apple pear]]")

	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanCSV) }
	for name, text := range map[string]string{
		"BOM":                  "\ufeff" + cleanCSV,
		"CRLF":                 with("\n", "\r\n"),
		"CR":                   with("\n", "\r"),
		"UTF-16":               "\xff\xfe" + strings.Join(strings.Split(with(",", "\t"), ""), "\x00") + "\x00",
		"gzip":                 string(gzipOf([]byte(cleanCSV))),
		"bars":                 with(",", " | "),
		"decimal commas":       with(",", ";", ".", ","),
		"quoted commas":        with("1.5", `"1,5"`, "-0.25", `"-0,25"`, "40.75", ` "40,75"`),
		"thousands":            with("1200", `"1,200"`),
		"German thousands":     with(",", ";", "1200", "1.200", ".", ","),
		"spaced thousands":     with("1200", "1\u202f200.0"),
		"exponents":            with(",", ";", "1200", "+1,2E+03", "-", "−", ".", ","),
		"Excel's hint":         "sep=:\n" + with(",", ":"),
		"title":                "Fruit, by \"kind\"\nkind,,\nExported,2024,\n,,\n" + cleanCSV,
		"empty rows":           with("\n", "\n\n,,\n \n"),
		"capitals":             strings.ToUpper(with("unit price", "unit_price")),
		"separator at the end": with("\n", ",\n"),
		"the same, data alone": with("pear\n", "pear,\n", "apple\n", "apple,\n"),
		"joined files":         with("-0.25", "\ufeffwidth,unit price,kind\n-0.25"),
		"NumPy":                "# " + cleanCSV,
		"NumPy's spaces":       "# " + with(",", " ", "unit price", "unit_price"),
		"R":                    with("width", `"","width"`, "1.5", `"1",1.5`, "-0.25", `"2",-0.25`, "2,40", `"3",2,40`),
		"dollars":              with("1200", `"$1,200.00"`, ",3,", ",$3,", "40.75", "$40.75"),
		"euros":                with(",3,", ";3 €;", ",", ";", "1200", "1.200\u00a0€", "40.75", "40,75€", ".", ","),
		"comment":              with("-0.25", "# checked\n-0.25"),
		"pandas":               with("width", ",width", "1.5", "0,1.5", "-0.25", "1,-0.25", "2,40", "2,2,40"),
	} {
		for _, opts := range [][]Option{{Label("kind")}, {Label("Kind"), Features("width", "Unit Price")}} {
			got, err := CSV(fileOf(t, text), opts...)
			if err != nil {
				t.Errorf("%s: %v", name, err)
				continue
			}
			equal(t, name, summary(got), summary(clean))
		}
	}
}

func TestCSVOptions(t *testing.T) {
	for _, c := range []struct {
		text string
		opts []Option
		want string
	}{
		{"a,b,c\n1,2,3", []Option{Target("c", "a")}, "[1 1] [2] [3 1]"},
		{"a,note,y\n1,5\" disk,2\n3,\"two\nlines\",4", []Option{Features("a"), Target("y")}, "[2 1] [1 3] [2 4]"},
		{"a,note,y\n1,\"one, two\nthree, four\",p", []Option{Features("a"), Label("y")}, "[1 1] [1] [0]"},
		{"1,5;2\n3;4", []Option{Columns("a", "y"), Target("y")}, "[2 1] [1.5 3] [2 4]"},
		{"a,y\n,1\nNA,2\nTRUE,3", []Option{Target("y"), Missing(-1)}, "[3 1] [-1 -1 1] [1 2 3]"},
		{"a;y\n1,234;1", []Option{Target("y"), Decimal(',')}, "[1 1] [1.234] [1]"},
		{"a;y\n1,234;1", []Option{Target("y"), Decimal('.')}, "[1 1] [1234] [1]"},
		{"a;y\n1,234;0,5", []Option{Target("y")}, "[1 1] [1.234] [0.5]"},
		{"a,y\n1.234,1", []Option{Target("y")}, "[1 1] [1.234] [1]"},
		{"a,tags,y\n1.234,\"1,2\",1", []Option{Features("a"), Target("y")}, "[1 1] [1.234] [1]"},
		{"a,y\n0,10\n0,2.0", []Option{Label("y")}, "[2 1] [0 0] [10 2]"},
		{"a,y\n0,1\n0,-1", []Option{Label("y")}, "[2 1] [0 0] [1 0]"},
		{"a,y\n0,B-\n0,B\n0,a", []Option{Label("y")}, "[3 1] [0 0 0] [2 1 0]"},
		{"a,y\n0,NA\n0,eu", []Option{Label("y"), Classes("EU", "AS", "NA")}, "[2 1] [0 0] [2 0]"},
		{"a,y\n0,+1\n0,-1.0\n0,FALSE", []Option{Label("y"), Classes("-1", "0", "1")}, "[3 1] [0 0 0] [2 0 1]"},
		{"a,y\n0,caf\u00e9\n0,cafe\u0301", []Option{Label("y")}, "[2 1] [0 0] [0 0]"},
		{"grade,a,y\nGood,5,p\nPoor,1,q\nAverage,3,p", []Option{Label("y"), Features("a")}, "[3 1] [5 1 3] [0 1 0]"},
		{"y,a\nGood,5\nPoor,1\nAverage,2", []Option{Label("y")}, "[3 1] [5 1 2] [1 2 0]"},
		{"y,a\nPartial,5\nNone,1\nTotal,9", []Option{Label("y")}, "[3 1] [5 1 9] [1 0 2]"},
		{"film,a,y\nUp,96,1\nBig,104,2\nTotal Recall,,7", []Option{Target("y"), Features("a"), Missing(0)}, "[3 1] [96 104 0] [1 2 7]"},
		{"y,a\nmean,1\nkind,2\nmean,3", []Option{Label("y")}, "[3 1] [1 2 3] [1 0 1]"},
	} {
		got, err := CSV(fileOf(t, c.text), c.opts...)
		if err != nil {
			t.Errorf("%q: %v", c.text, err)
			continue
		}
		equal(t, c.text, summary(got), c.want)
	}
	wantError(t, errorOf(CSV(fileOf(t, "a;day\n1,234;24.12"), Features("a"))), "row 2", "Decimal")
	wantPanic(t, "name some columns", func() { _, _ = CSV("file") })
}

const penguins = "island,mass,sex,kind\nDream,3.5,male,adelie\nBiscoe,5,female,gentoo\nDream,4,,adelie\n"

func TestCSVCategories(t *testing.T) {
	train := must(CSV(fileOf(t, penguins), Label("kind"), Missing(-1)))
	equal(t, "features", train.Features, "[island=Biscoe island=Dream mass sex=female sex=male]")
	equal(t, "values", summary(train), "[3 5] [0 1 3.5 0 1 1 0 5 1 0 0 1 4 -1 -1] [0 1 0]")
	wantError(t, errorOf(CSV(fileOf(t, penguins), Label("kind"))), `row 4, column "sex"`, "Missing")

	const other = "Sex;Mass;Island\nMALE;4,5;Dream\nfemale;3;Anvers\n"
	test, err := parseCSV(other, settings{features: train.Features, missing: new(-1.0)})
	equal(t, "another file", must(test, err).X.Float32s(), "[0 1 4.5 0 1 -1 -1 3 1 0]")
	equal(t, "left out", test.LeftOut, `[the word "Anvers" in row 3, and any other that is not a category of column "Island": it counts as missing]`)
	wantError(t, errorOf(CSV(fileOf(t, other), Features(train.Features...))), "row 3", `"Anvers" is not one of the categories`)

	for _, c := range []struct{ text, features, want string }{
		{"a,b\nq,1\np,2", "b a", "[b a=p a=q] [1 0 1 2 1 0]"},
		{"zip\n20\n10\n3+", "zip=", "[zip=10 zip=20 zip=3+] [0 1 0 1 0 0 0 0 1]"},
		{"a\n2.0\n1", "a=1 a=2", "[a=1 a=2] [0 1 1 0]"},
		{"a\nNA\nEU", "a", "[a=EU a=NA] [0 1 1 0]"},
		{"a\nnull\n-\n+", "a", "[a=+ a=- a=null] [0 0 1 0 1 0 1 0 0]"},
		{"zip\n1234.0\n90210", "zip=01234 zip=90210", "[zip=01234 zip=90210] [1 0 0 1]"},
		{"zip,day\n007,20000100", "zip day", "[zip day] [7 2.00001e+07]"},
		{"a=b,c\n<=5,1\nx=y,2", "a=b", "[a=b=<=5 a=b=x=y] [1 0 0 1]"},
		{"a\n1\n2+\n0", "a", "[a=0 a=1 a=2+] [0 1 0 0 0 1 1 0 0]"},
		{"a\n2nd\n1st", "a", "[a=1st a=2nd] [0 1 1 0]"},
		{"a\n10-19\n0-9\n20+", "a", "[a=0-9 a=10-19 a=20+] [0 1 0 1 0 0 0 0 1]"},
		{"a\ngood\naverage", "a=average a=good", "[a=average a=good] [0 1 1 0]"},
	} {
		path := fileOf(t, c.text)
		got := must(CSV(path, Features(strings.Fields(c.features)...)))
		again := must(CSV(path, Features(got.Features...)))
		equal(t, c.text, fmt.Sprint(got.Features, got.X.Float32s()), c.want)
		equal(t, c.text+", again", fmt.Sprint(again.Features, again.X.Float32s()), c.want)
	}
	wantError(t, errorOf(CSV(fileOf(t, "a\nheavy"), Features("a"))), `"heavy" is not a number`, `"a="`)
	wantError(t, errorOf(CSV(fileOf(t, "a\n.\nNA"), Features("a=", "b=c"))), `no column "b"`)
	wantError(t, errorOf(CSV(fileOf(t, "a,y\n1,2"), Features("a", "y"), Label("y"))), `"y" is the label`)
	equal(t, "a dot is not an empty cell", must(CSV(fileOf(t, "a,b\n.,1\n,2"), Features("a="), Missing(-1))).X.Float32s(), "[1 -1]")
}

func TestCSVTellsWhatAColumnHolds(t *testing.T) {
	const quantity, categories = "[NAME]", "[NAME="
	step := func(format string, start, stride int) func(int) string {
		return func(i int) string { return fmt.Sprintf(format, start+stride*i) }
	}
	cycle := func(values string) func(int) string {
		return func(i int) string { return strings.Split(values, "|")[i%(strings.Count(values, "|")+1)] }
	}
	for _, c := range []struct {
		names string
		cell  func(row int) string
		want  string // how the features start, or why there are none
	}{
		{"account_no|Acct #|CustomerID|customerid|id_card|Order Number|patient|Kundennummer|phone|ZIP code", step("%d", 10000, 3), "identifiers"},
		{"price|paid|valid|lines of code|number_of_rooms|account_balance|heat index|phone_calls|spend per customer|sales to date|steps per day", step("%d", 10000, 3), quantity},
		{"SK_ID_CURR|empid|LOANID|id2|policy_number|flight no|MRN|bank account|phone1|Sales Order No", step("%d", 100002, 3), "identifiers"},
		{"account_no|card", step("1.2%dE+15", 100, 3), "identifiers"},
		{"Reynolds number|votes_no|followers_num|days since last order|time on phone|credit_card|ID (mm)", step("%d", 80, 217), quantity},
		{"atomic number|NO", cycle("1|26|118"), quantity},
		{"average ticket|balance_account|spend_mobile|sales_last_day|LOAN|steps_day|units created", step("%d", 10000, 3), quantity},
		{"market_cap|bytes|Revenue", step("%d", 4155550100, 977), quantity},
		{"wind_dir|minute", step("%03d", 0, 1), quantity},
		{"day_phone", step("%d", 4155550100, 977), "identifiers"},
		{"NO2", step("%d", 1000, 7), quantity},
		{"dose|day|age", step("%d", 1, 1), quantity},
		{"has_phone", cycle("0|1"), quantity},
		{"a", cycle(`\N|<NA>|1|2.5`), quantity},
		{"ZIP_CD|zip_code_prefix|fips", cycle("10115|80331|20095"), categories},
		{"version", cycle("1.2.3|2.10.1"), categories},
		{"a", cycle("yes|"), categories},
		{"ts|start_time", step("%d.5", 1700000000, 60), "dates"},
		{"a", cycle("20141013T000000|20150225T000000"), "dates"},
		{"period", cycle("202401|202312"), "dates"},
		{"date", cycle("20240131|0|20231201"), "dates"},
		{"id|Unnamed: 0|index|No.", step("%d.0", 900, -7), "identifiers"},
		{"a", step("%06d", 5, 70), "identifiers"},
		{"a", step("+49301234%d", 100, 7), "identifiers"},
		{"a", step("%d", 4155550100, 977), "identifiers"},
		{"a", step("(415) 555-%d", 1000, 7), "text"},
		{"a", step("%d Elm St", 1, 3), "text"},
		{"a", func(i int) string { return fmt.Sprintf(cycle("PC %d|%d|%d")(i), 100+i) }, "text"},
		{"a", step("%d", 0, 1), "numbers the rows"},
		{"a", step("%d", 5001, 1), "numbers the rows"},
		{"year", step("%d", 1961, 1), quantity},
		{"age", step("%d", 18, 1), quantity},
		{"population", step("%d", 72814900, 154321), quantity},
		{"education-num|order", cycle("9|13|16"), quantity},
		{"account", cycle("1200.5|300"), quantity},
		{"zip|postcode|Postal Code|PLZ|account_no", cycle("10115|80331|20095"), categories},
		{"store_id|region code", cycle("1|2|3"), categories},
		{"a", cycle("02134|90210"), categories},
		{"a", cycle("NA|EU"), categories},
		{"a", cycle("true|false|unknown"), categories},
		{"a", cycle("4WD|2WD"), categories},
		{"a", cycle("Jan|May|Dec"), categories},
		{"a", cycle("Decile 1|Marker2"), categories},
		{"a", cycle("NA|1|2.5"), quantity},
		{"a", cycle("20240131|20231201"), "dates"},
		{"a", cycle("2024-01-31|2023-12-01T10:00:00Z"), "dates"},
		{"a", cycle("31/01/2024|1/2/24|31.01.2024"), "dates"},
		{"a", cycle("31 Jan 2024|January 31, 2024|Wed, 31 Jan 2024|31-Jan-24|Jan-24"), "dates"},
		{"a", cycle("9:30|10:45:01"), "dates"},
		{"date|Order Date|created_at|date of birth|joined", cycle("45322|45261"), "dates"},
		{"a", cycle("here"), "one word"},
		{"a", cycle("|NA"), "empty"},
		{"", cycle("p|q"), "no name"},
	} {
		for name := range strings.SplitSeq(c.names, "|") {
			text := name + ";x;y\n"
			for i := range 60 {
				text += fmt.Sprintf("%s;%d.5;p\n", c.cell(i), i%7)
			}
			got, err := parseCSV(text, settings{label: "y", missing: new(0.0)})
			if err != nil {
				t.Errorf("%s of %s: %v", name, c.cell(0), err)
				continue
			}
			if all := fmt.Sprint(got.Features[:len(got.Features)-1], got.LeftOut); !strings.Contains(all, strings.Replace(c.want, "NAME", name, 1)) {
				t.Errorf("%s of %s: got %s, want %s", name, c.cell(0), all, c.want)
			}
		}
	}
}

func TestCSVListsWhatItLeavesOut(t *testing.T) {
	path := fileOf(t, "Fruit\nid,a,y\n7,1,p\n# checked\nid,a,y\n\n9,2,\"q\nr\"\n5,3,p\n\n")
	equal(t, "left out", strings.Join(must(CSV(path, Label("y"))).LeftOut, "\n"), `row 1: it is above the header
row 4: it is a comment, or the header again
row 5: it is a comment, or the header again
row 6 and any other empty rows: they hold nothing
column 1, "id": it holds identifiers, or codes that seldom repeat`)
	equal(t, "on request", must(CSV(path, Features("id", "id="))).X.Float32s(), "[7 0 1 0 9 0 0 1 5 1 0 0]")
}

func TestCSVKeepsLabelsAsWritten(t *testing.T) {
	for labels, want := range map[string]string{
		"02 01 10":                  "[1 0 2] [01 02 10]",
		"1.0 0.0 1":                 "[1 0 1] [0.0 1.0]",
		"3 1":                       "[3 1] [0 1 2 3]",
		"+1 -1":                     "[1 0] [-1 +1]",
		"True False TRUE":           "[1 0 1] [False True]",
		"None NA EU":                "[2 1 0] [EU NA None]",
		"- +":                       "[1 0] [+ -]",
		"2+ 1 2+":                   "[1 0 1] [1 2+]",
		"90210 10001":               "[1 0] [10001 90210]",
		"1.000000e+00 0.000000e+00": "[1 0] [0.000000e+00 1.000000e+00]",
	} {
		got := must(CSV(fileOf(t, "a,y\n0,"+strings.ReplaceAll(labels, " ", "\n0,")), Label("y")))
		equal(t, labels, fmt.Sprint(got.Y.Ints(), got.Classes), want)
	}
}

func TestCSVTakesLinearMemory(t *testing.T) {
	if testenv.Race() {
		t.Skip("the race detector has pools drop what they are given, so each match of a regexp allocates")
	}
	const n = 5000
	var names strings.Builder
	for i := range n {
		fmt.Fprintf(&names, "c%d,", i)
	}
	for _, text := range []string{
		"a,y\n" + strings.Repeat("1.5,p\n", n),
		names.String() + "y\n" + strings.Repeat("1,", n) + "p\n",
		"a,y" + strings.Repeat(",", n) + "\n" + strings.Repeat("1,p\n", n),
		"a,y\nb,p\n" + strings.Repeat("=", n) + ",q\n",
	} {
		wantModestMemory(t, 1000*len(text), func() {
			if _, err := parseCSV(text, settings{label: "y"}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestCSVRefusals(t *testing.T) {
	for text, words := range map[string][]string{
		"":                                     {"no header"},
		"a,y\n":                                {"no rows"},
		"a,y\n$1,0\n€2,1":                      {"row 3", "is not in $"},
		"a,y\n1,0\n2,NA":                       {"row 3", "missing label"},
		"a,y\n1,p\n2,?":                        {"row 3", "missing label", "Classes"},
		"a,y\n1,01\n2,1":                       {"row 3", `"01" in row 2`, "Classes"},
		"a,a,y\n1,2,0":                         {`2 columns are named "a"`},
		"a,y\ncaf\xe9,0":                       {"line 2", "UTF-8"},
		"a\ty\n1\t2\t0":                        {"row 2 has 3 cells", "name"},
		"y\n1":                                 {"no column is left"},
		"a,b\n1,2":                             {"Columns", `no column "y"`, `"b"`},
		"a,y,y\n1,2,3":                         {"2 columns"},
		"a,y\n1,0\n\n1,5,0":                    {"row 4 has 3 cells"},
		"a,b,y\n1,2,0\n1,0":                    {"row 3 has 2 cells"},
		"a,y\n1,0,\n1,0\n2,0":                  {"row 2 has 3"},
		"1,0\na,y\n2,1":                        {"row 1 looks like data"},
		"1,p\na,y\n2,q":                        {"row 1 looks like data"},
		"a,y\n1,p\na,b,y\n3,2,q":               {"row 3 has 3 cells"},
		"a,y\n1,\"p\n2,q\n":                    {"row 2", "quotation"},
		"a,y\n1,p\n2,\"\n3,\"\n":               {"row 3", "takes in the rows"},
		"y\ta\n\"p\t1\nq\t2\nr\"\t3":           {"row 2", "takes in the rows"},
		"a,y\n1,0\n,1":                         {`row 3, column "a"`, "Missing"},
		"a,y\n12%,0":                           {"row 2", `"12%" is not a number`},
		"a,y\ninf,0\n1,0":                      {"not a number"},
		"a,y\n0x10,0\n1,0":                     {"not a number"},
		"a,y\n1.2.2024,0\n1,0":                 {"not a number"},
		"a,y\n1 2,0\n1,0":                      {"not a number"},
		"a,y\n1,0\n1O,0\n1,1":                  {"row 3", `"1O" is not a number`, `"a="`},
		"a,y\n1,0\nl0,0\n1,1":                  {"row 3", `"l0" is not a number`},
		"a,y\nnil,0\nnil,0\n2.5,1":             {"row 2", `"nil" is not a number`},
		"a,y\n5 kg,0\n6 kg,1":                  {"row 2", `"5 kg" is not a number`},
		"a,y\nMale,0\nmale,0\nf,1":             {"row 3", `"Male" in row 2`, "Features"},
		"a,a=p,y\np,1,0\nq,2,1":                {"mistaken for another column"},
		"a,y\n1e40,0":                          {"too large"},
		"a;y\n1.5;0\n2,5;0":                    {"row 3", `"2,5"`, "decimal"},
		"a;y\n1.234;0":                         {"row 2", "Decimal"},
		"a,y\n\"1,234\",0":                     {"row 2", "Decimal"},
		"a,y\n1,0.5":                           {"row 2", "Target"},
		"a,y\n1,p\n1,":                         {"row 3", "missing label"},
		"a,y\n1,0\n1,one":                      {"row 3", "only word", "Classes"},
		"a,y\n1,Pear\n1,pear":                  {"row 3", `"Pear" in row 2`},
		"a,y\n1,pear.\n1,ｐｅａｒ":                 {"row 3", `"pear." in row 2`},
		"y,a\np,1\nq,2.67\nAverage,1.84":       {"row 4", "summary"},
		"a,b,y\n1,1,p\n2,2,q\nGrand total:,9,": {"row 4", "summary"},
		"y,a\np,1\nq,2\nTotal,3":               {"row 4", "summary"},
		"a,y\n1,p\nSource: the grocer.":        {"row 3 has 1 cells"},
	} {
		path := fileOf(t, text)
		wantError(t, errorOf(CSV(path, Label("y"))), append(words, path)...)
	}
}

func FuzzCSV(f *testing.F) {
	for _, seed := range []string{"a,y\n1.5,p\n", "T\n;a;y\n0;\"1.234,5\";-1;\n", "# a y\n1 2", "a,y\n$1,01\nTotal,\n", "sep=|\na|y\n1 000|5\"\n# c", "a,b,y\nu,1,0\nv,2,1"} {
		for mode := range uint8(4) {
			f.Add(seed, mode)
		}
	}
	f.Fuzz(func(t *testing.T, text string, mode uint8) {
		s := []settings{{label: "y"}, {targets: []string{"y"}}, {label: "y", columns: []string{"a", "y"}}, {label: "y", features: []string{"a=", "b"}, missing: new(0.0)}}[mode%4]
		wantModestMemory(t, 16<<20+5000*len(text), func() {
			table, err := parseCSV(text, s)
			if err != nil {
				return
			}
			odd := func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }
			if table.Len() == 0 || slices.ContainsFunc(table.X.Float64s(), odd) || s.label != "" && slices.Max(table.Y.Ints()) >= len(table.Classes) {
				t.Errorf("read %s with %d classes", summary(table), len(table.Classes))
			}
		})
	})
}
