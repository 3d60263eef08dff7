package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// A configuredToken is written as its text alone, or as an object with its flags.
type configuredToken struct {
	addedToken
	bare bool
}

func (t *configuredToken) UnmarshalJSON(text []byte) error {
	if t.bare = text[0] != '{'; t.bare {
		t.addedToken = addedToken{}
		return json.Unmarshal(text, &t.Content)
	}
	return json.Unmarshal(text, &t.addedToken)
}

// roles are the special tokens that every tokenizer may have, in the order in which new ones get their ids.
var roles = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// specialTokens returns those that have a role, such as "eos_token" or a model's own "image_token", and then the others.
// older is special_tokens_map.json, which overrules the config.
func (f *file) specialTokens(kind class, c, older *config) (all []addedToken) {
	const extra, additional = "extra_special_tokens", "additional_special_tokens" // the second is the older name
	var others []configuredToken
	var own config
	hasList := c.has(additional) || c.begins(extra, '[')
	for _, from := range []*config{c, older} {
		if from.begins(extra, '{') {
			byRole := setting(from, extra, config{})
			for _, role := range byRole.keys {
				own.set(role, byRole.values[role])
			}
		}
		if from.begins(extra, '[') {
			others = append(others, setting[[]configuredToken](from, extra, nil)...)
		}
		if len(others) == 0 && (from == c || !hasList) {
			others = setting[[]configuredToken](from, additional, nil)
		}
	}
	for _, key := range older.keys {
		c.set(key, older.values[key])
	}
	c.err = cmp.Or(c.err, older.err)

	f.named = map[string]string{}
	name := func(from *config, role, otherwise string) {
		token := setting(from, role, configuredToken{addedToken{Content: otherwise}, true})
		if token.bare && kind.allTakeSpace {
			token.LStrip, token.RStrip = true, true
		}
		if token.LStrip = token.LStrip || token.bare && role == "mask_token" && kind.maskTakesSpace; token.Content != "" {
			token.Special = true
			f.named[role], all = token.Content, append(all, token.addedToken)
		}
	}
	for _, role := range roles {
		otherwise, ok := kind.tokens[role]
		if !ok && role == "pad_token" {
			otherwise = f.Padding.Token
		}
		name(c, role, cmp.Or(otherwise, f.defaults[role]))
	}
	for _, key := range c.keys {
		isToken := c.begins(key, '"') || c.begins(key, '{') && bytes.Contains(c.values[key], []byte(`"content"`))
		if isToken && strings.HasSuffix(key, "_token") && !slices.Contains(roles, key) && !own.has(key) {
			name(c, key, "")
		}
	}
	for _, role := range kind.ownRoles {
		if !c.has(role) {
			name(c, role, kind.tokens[role])
		}
	}
	for _, role := range own.keys {
		name(&own, role, "")
	}
	for _, token := range others {
		token.Special = true
		all = append(all, token.addedToken)
	}
	if others != nil || c.has(extra) {
		return all
	}
	all = append(all, f.extra...)
	if kind.extra != nil {
		for _, token := range kind.extra(c) {
			all = append(all, addedToken{Content: token, Special: true})
		}
	}
	return all
}

// addTokens sets the added tokens. olderAdded is added_tokens.json.
func (f *file) addTokens(kind class, c, older *config, olderAdded map[string]int) {
	special := f.specialTokens(kind, c, older)
	isSpecial, hasRole := map[string]bool{}, map[string]bool{}
	for _, a := range special {
		isSpecial[a.Content] = true
	}
	for _, token := range f.named {
		hasRole[token] = true
	}
	listed := setting(c, "added_tokens_decoder", map[int]addedToken{})
	if !c.has("added_tokens_decoder") {
		for token, id := range olderAdded {
			listed[id] = addedToken{Content: token, Special: isSpecial[token], Normalized: new(!isSpecial[token])}
		}
		for _, a := range f.AddedTokens {
			listed[a.ID] = a
		}
	}
	if kind.rebuild != nil {
		f.AddedTokens = nil
	}
	present := map[string]addedToken{}
	for _, a := range f.AddedTokens {
		present[a.Content] = a
	}
	add := func(a addedToken) { f.AddedTokens, present[a.Content] = append(f.AddedTokens, a), a }
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		if a := listed[id]; !a.sameAs(present[a.Content]) {
			if a.Special = a.Special || hasRole[a.Content]; f.unnormalized {
				a.Normalized = new(false)
			}
			add(a)
		}
	}
	for _, a := range special {
		if _, ok := present[a.Content]; kind.resetsSpecial {
			add(addedToken{Content: a.Content, Special: true})
		} else if !ok {
			add(a)
		}
	}
}
