// Package spacing has transformers' clean_up_tokenization_spaces, which joins punctuation and clitics to the word before them.
package spacing

import "strings"

// Clitics lose the spaces around them, in this order.
var Clitics = []string{" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}

// CleanUp applies that to a whole text.
func CleanUp(text string) string {
	for _, spaced := range Clitics {
		text = strings.ReplaceAll(text, spaced, strings.TrimSpace(spaced))
	}
	return text
}
