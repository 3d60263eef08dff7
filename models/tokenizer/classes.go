package tokenizer

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A class is one of transformers' tokenizer classes. All but the plain one take only the vocabulary, the merges and
// the post-processor from tokenizer.json, and make the other steps anew from their config.
type class struct {
	source   source
	target   source // of the second language
	rebuild  func(*file, *config)
	tokens   map[string]string // those that a config need not name, by role
	ownRoles []string          // of those, beyond the roles that all classes have

	extra func(*config) []string // the other special tokens, unless a config lists them

	ownFiles       bool // whether it reads its source even if there is a tokenizer.json
	maskTakesSpace bool // whether the mask token takes in the white space before it
	allTakeSpace   bool // whether all that have a role do, on both sides
	resetsSpecial  bool // whether special tokens lose their flags
	typed, padLeft bool // unless the config says otherwise
}

const plainClass = "TokenizersBackend"

// tokens gives spellings to the roles in their order: bos, eos, unk, sep, pad, cls and mask. "-" is none.
func tokens(spellings string) map[string]string {
	all := map[string]string{}
	for i, token := range strings.Fields(spellings) {
		all[roles[i]] = strings.TrimPrefix(token, "-")
	}
	return all
}

const endOfText = "<|endoftext|> "

func classNamed(name string) (_ class, ok bool) {
	switch name {
	case plainClass:
		return class{source: plainPieces}, true
	case "BertTokenizer", "DistilBertTokenizer":
		return class{source: wordList, rebuild: bert, tokens: tokens("- - [UNK] [SEP] [PAD] [CLS] [MASK]"), typed: name == "BertTokenizer"}, true
	case "MPNetTokenizer":
		return class{source: wordList, rebuild: mpnet, tokens: tokens("<s> </s> [UNK] </s> <pad> <s> <mask>"), maskTakesSpace: true}, true
	case "GPT2Tokenizer", "CodeGenTokenizer":
		return class{source: mergeList, rebuild: gpt2, tokens: tokens(strings.Repeat(endOfText, 3) + "- -")}, true
	case "RobertaTokenizer":
		return class{source: mergeList, rebuild: roberta, tokens: tokens("<s> </s> <unk> </s> <pad> <s> <mask>")}, true
	case "DebertaTokenizer":
		return class{source: mergeList, rebuild: deberta, tokens: tokens("[CLS] [SEP] [UNK] [SEP] [PAD] [CLS] [MASK]"), typed: true}, true
	case "GPTNeoXTokenizer":
		return class{source: mergeList, rebuild: neoX, tokens: tokens(strings.Repeat(endOfText, 3) + "- <|padding|>")}, true
	case "CohereTokenizer":
		return class{source: mergeList, rebuild: cohere, tokens: tokens("<BOS_TOKEN> <|END_OF_TURN_TOKEN|> <UNK> <SEP> <PAD> <CLS> <MASK_TOKEN>"), padLeft: true}, true
	case "Qwen2Tokenizer":
		return class{source: mergeList, rebuild: qwen(qwen2Words), tokens: tokens("- " + endOfText + endOfText + "- " + endOfText), resetsSpecial: true}, true
	case "Qwen3_5Tokenizer":
		return class{source: mergeList, rebuild: qwen(qwen35Words), tokens: tokens("- " + endOfText + endOfText + "- " + endOfText)}, true
	case "CLIPTokenizer":
		return class{source: mergeList, rebuild: clip, tokens: tokens("<|startoftext|> " + endOfText + endOfText + "- " + endOfText)}, true
	case "WhisperTokenizer":
		return class{source: mergeList, rebuild: whisper, tokens: tokens(strings.Repeat(endOfText, 3))}, true
	case "LlamaTokenizer":
		return class{source: bpePieces, rebuild: llama, tokens: tokens("<s> </s> <unk>"), padLeft: true}, true
	case "GemmaTokenizer":
		return class{source: bpePieces, rebuild: gemma, tokens: tokens("<bos> <eos> <unk> - <pad> - <mask>"), padLeft: true}, true
	case "T5Tokenizer":
		return class{source: unigramPieces("spiece.model", withSentinels), rebuild: t5, tokens: tokens("- </s> <unk> - <pad>"), extra: sentinels}, true
	case "XLMRobertaTokenizer":
		return class{source: unigramPieces("sentencepiece.bpe.model", asFairseq), rebuild: xlmRoberta, tokens: tokens("<s> </s> <unk> </s> <pad> <s> <mask>")}, true
	case "DebertaV2Tokenizer":
		return class{source: unigramPieces("spm.model", nil), rebuild: debertaV2, tokens: tokens("[CLS] [SEP] [UNK] [SEP] [PAD] [CLS] [MASK]"), typed: true}, true
	case "SiglipTokenizer":
		return class{source: siglipPieces, rebuild: siglip, tokens: tokens("- </s> <unk> - </s>"), ownFiles: true, allTakeSpace: true}, true
	case "MarianTokenizer":
		source, target := marianSide("source.spm", "vocab.json"), marianSide("target.spm", "target_vocab.json")
		return class{source: source, target: target, rebuild: marian, tokens: tokens("- </s> <unk> - <pad>"), ownFiles: true}, true
	case "CodeLlamaTokenizer":
		kind := class{source: bpePieces, rebuild: codeLlama, tokens: tokens("<s> </s> <unk>"), padLeft: true}
		kind.ownRoles = []string{"prefix_token", "middle_token", "suffix_token", "eot_token", "fill_token"}
		for i, token := range []string{"▁<PRE>", "▁<MID>", "▁<SUF>", "▁<EOT>", "<FILL_ME>"} {
			kind.tokens[kind.ownRoles[i]] = token
		}
		return kind, true
	}
	return class{}, false
}

// names.json is written by testdata/record_configs.py.
//
//go:embed names.json
var namesJSON []byte

// names holds what transformers' names stand for.
var names = sync.OnceValue(func() (n struct {
	Classes   map[string]string // by each of their names, without "Fast"
	Models    map[string]string // the class of each model_type
	Overruled []string          // the model types whose files are known to name a wrong class
	Languages map[string]string // the code of each that Whisper knows, by its names and by itself
}) {
	if err := json.Unmarshal(namesJSON, &n); err != nil {
		panic(err)
	}
	return n
})

// classOf chooses a class as AutoTokenizer does, from the one that the files declare and that of the model's type.
// guess is for files that have neither.
func classOf(f *file, c, model *config, guess func() string) (class, error) {
	family := setting(model, "model_type", "")
	declared := strings.TrimSuffix(cmp.Or(setting(c, "tokenizer_class", ""), setting(model, "tokenizer_class", "")), "Fast")
	name, usual := names().Classes[declared], names().Models[family]
	ownCode := c.begins("auto_map", '[') || setting(c, "auto_map", map[string]any{})["AutoTokenizer"] != nil
	overruled := slices.Contains(names().Overruled, family)
	switch {
	case declared == "", !ownCode && (overruled || usual == plainClass):
		name = usual
	case ownCode && name == "" && !overruled:
		c.refuse("auto_map", "so the tokenizer is Python code of the model's own, which cannot be run here")
	case !ownCode && name == "LlamaTokenizer" && f.isByteLevel():
		name = plainClass
	}
	if declared == "" && family == "" {
		name = guess()
	}
	kind, ok := classNamed(cmp.Or(name, plainClass))
	if !ok {
		return kind, fmt.Errorf("%w; to use tokenizer.json as it is, load a folder that holds only that", unsupported("tokenizer_class", name))
	}
	return kind, nil
}

func (f *file) isByteLevel() bool {
	steps := slices.Concat(f.PreTokenizer.leaves(), f.PostProcessor.leaves(), f.Decoder.leaves())
	return slices.ContainsFunc(steps, func(s *step) bool { return s.Type == "ByteLevel" })
}

func inTurn(steps ...*step) *step { return &step{Type: "Sequence", Decoders: steps} }

// when returns a step, or none.
func when(wanted bool, s *step) *step {
	if !wanted {
		return nil
	}
	return s
}

func replaceAll(regex, by string) *step {
	return &step{Type: "Replace", Pattern: pattern{Regex: regex}, Content: by}
}

func splitInto(words string) *step { return &step{Type: "Split", Pattern: pattern{Regex: words}} }

func replace(old, by string) *step {
	return &step{Type: "Replace", Pattern: pattern{String: old}, Content: by}
}

var (
	bosLayout     = layout{"bos_token A eos_token", "bos_token A eos_token eos_token B eos_token"}
	bertLayout    = layout{"cls_token A sep_token", "cls_token A sep_token | B sep_token"}
	robertaLayout = layout{"cls_token A sep_token", "cls_token A sep_token sep_token B sep_token"}
)

// frame puts a layout in place of the post-processor.
func (f *file) frame(l layout) { f.PostProcessor, f.layout = nil, l }

func bert(f *file, c *config) {
	f.Model = modelFile{Type: "WordPiece", Vocab: f.Model.Vocab, Unknown: f.named["unk_token"], Prefix: "##", LongestWord: 100}
	f.Normalizer = &step{
		Type: "BertNormalizer", CleanText: true, Lowercase: setting(c, "do_lower_case", true),
		ChineseChars: setting(c, "tokenize_chinese_chars", true), StripAccents: setting[*bool](c, "strip_accents", nil),
	}
	f.PreTokenizer, f.Decoder = &step{Type: "BertPreTokenizer"}, &step{Type: "WordPiece", Prefix: "##", Cleanup: true}
	f.frame(bertLayout)
}

func mpnet(f *file, c *config) {
	bert(f, c)
	f.frame(robertaLayout)
	f.PostProcessor = &step{Type: "ByteLevel", PrefixSpace: new(false)} // which trims offsets
}

func gpt2(f *file, c *config) {
	f.Model = modelFile{Type: "BPE", Vocab: f.Model.Vocab, Merges: f.Model.Merges}
	f.Normalizer, f.Decoder = nil, &step{Type: "ByteLevel"}
	f.PreTokenizer = &step{Type: "ByteLevel", PrefixSpace: new(setting(c, "add_prefix_space", false))}
}

func roberta(f *file, c *config) {
	deberta(f, c)
	f.PostProcessor = &step{Type: "ByteLevel", PrefixSpace: f.PreTokenizer.PrefixSpace, TrimOffsets: new(setting(c, "trim_offsets", true))}
}

func deberta(f *file, c *config) {
	gpt2(f, c)
	f.frame(robertaLayout)
}

func neoX(f *file, c *config) {
	gpt2(f, c)
	f.Normalizer, f.PostProcessor = &step{Type: "NFC"}, nil
}

func cohere(f *file, c *config) {
	gpt2(f, c)
	f.Normalizer, f.PreTokenizer = &step{Type: "NFC"}, inTurn(&step{Type: "Digits", IndividualDigits: true}, f.PreTokenizer)
}

func qwen(words string) func(*file, *config) {
	return func(f *file, c *config) {
		gpt2(f, c)
		f.PreTokenizer.UseRegex = new(false)
		f.Normalizer, f.PreTokenizer = &step{Type: "NFC"}, inTurn(splitInto(words), f.PreTokenizer)
	}
}

func clip(f *file, _ *config) {
	gpt2(f, &config{})
	f.Model.Suffix, f.Model.Unknown = "</w>", f.named["unk_token"]
	f.Normalizer = inTurn(&step{Type: "NFC"}, replaceAll(`\s+`, " "), &step{Type: "Lowercase"})
	f.PreTokenizer = inTurn(&step{Type: "Split", Pattern: pattern{Regex: clipWords}, Behavior: "Removed", Invert: true}, f.PreTokenizer)
	f.edits = []func() edit{replacing("</w>", " "), trimming}
	f.frame(bosLayout)
}

func whisper(f *file, c *config) {
	gpt2(f, c)
	before := "<|startoftranscript|>"
	if language := strings.ToLower(setting(c, "language", "")); language != "" {
		code, ok := names().Languages[language]
		if before += " <|" + code + "|>"; !ok {
			c.refuse("language", "which Whisper does not know")
		}
	}
	if task := setting(c, "task", ""); task != "" {
		before += " <|" + task + "|>"
	}
	if !setting(c, "predict_timestamps", false) {
		before += " <|notimestamps|>"
	}
	f.frame(layout{before + " A eos_token", before + " A | B eos_token"})
	timestamp := regexp.MustCompile(`^<\|\d+\.\d+\|>$`)
	for _, a := range f.AddedTokens {
		if timestamp.MatchString(a.Content) {
			f.unwritten = append(f.unwritten, a.Content)
		}
	}
}

// sentencePiece sets the model and the decoder of SentencePiece-style BPE.
func (f *file) sentencePiece(dropsFirstSpace bool) {
	f.Model = modelFile{Type: "BPE", Vocab: f.Model.Vocab, Merges: f.Model.Merges, Unknown: f.named["unk_token"], ByteFallback: true, FuseUnknown: true}
	f.Normalizer, f.PreTokenizer = nil, nil
	f.Decoder = pieceDecoder(true, dropsFirstSpace)
}

func pieceDecoder(byteFallback, dropsFirstSpace bool) *step {
	return inTurn(replace("▁", " "), when(byteFallback, &step{Type: "ByteFallback"}), &step{Type: "Fuse"},
		when(dropsFirstSpace, &step{Type: "Strip", Content: " ", Start: 1}))
}

func metaspace(scheme string, c *config) *step {
	return &step{Type: "Metaspace", Replacement: "▁", PrependScheme: scheme, PrefixSpace: new(setting(c, "add_prefix_space", true)), Split: new(false)}
}

func llama(f *file, c *config) {
	f.sentencePiece(setting(c, "add_prefix_space", true))
	if f.Model.Unknown, f.PreTokenizer = "", metaspace("first", c); setting(c, "legacy", false) {
		f.PreTokenizer.PrependScheme = "always" // also after a special token
	}
}

func gemma(f *file, _ *config) {
	f.sentencePiece(false)
	f.Normalizer = replace(" ", "▁")
}

func codeLlama(f *file, c *config) {
	f.sentencePiece(true)
	f.PreTokenizer, f.fills = metaspace("first", c), f.named["fill_token"]
	f.frame(between(true, false))
}
