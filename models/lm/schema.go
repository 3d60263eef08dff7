package lm

import (
	"runtime"
	"sync"
	"weak"

	"github.com/tinyrepl/tinyrepl/models/schema"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Schema holds the text to a JSON schema: it is valid unless [Tokens], the context or a [Stop] cuts it short.
// The model is not shown the schema, so the prompt should say what is wanted.
func Schema(s *schema.Schema) Option {
	if s == nil {
		panic(tensor.Errorf("Schema", "the schema is nil"))
	}
	return Constrain(func(t *tokenizer.Tokenizer) (Constraint, error) { return vocabularyOf(t).Start(s), nil })
}

// vocabularies holds a *schema.Vocabulary by a weak pointer to its tokenizer.
var vocabularies sync.Map

func vocabularyOf(t *tokenizer.Tokenizer) *schema.Vocabulary {
	key := weak.Make(t)
	v, known := vocabularies.Load(key)
	if !known {
		if v, known = vocabularies.LoadOrStore(key, schema.NewVocabulary(t.Bytes())); !known {
			runtime.AddCleanup(t, vocabularies.Delete, any(key))
		}
	}
	return v.(*schema.Vocabulary)
}
