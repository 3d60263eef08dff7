package keys

// EncoderDecoder has the keys of config.json of a network that reads one text and writes another.
// Packages generation and text read its special tokens and its labels.
var EncoderDecoder = Table{
	Idle: "bos_token_id id2label num_labels problem_type",
	Only: map[string]string{"is_encoder_decoder": "true", "is_decoder": "false", "is_causal": ""},
}
