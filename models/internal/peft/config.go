package peft

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// A Config is an adapter_config.json. Its other keys are refused by [parse], or cannot change what a trained adapter computes.
type Config struct {
	Kind     string `json:"peft_type"`
	Task     string `json:"task_type,omitempty"` // such as CAUSAL_LM
	Base     string `json:"base_model_name_or_path"`
	Revision string `json:"revision,omitempty"`

	Rank         int      `json:"r"`
	Alpha        float64  `json:"lora_alpha"`
	RankStable   bool     `json:"use_rslora"`
	AlphaPattern patterns `json:"alpha_pattern,omitempty"`
	RankPattern  patterns `json:"rank_pattern,omitempty"`

	Targets      any      `json:"target_modules"` // a list of the ends of names, or one regular expression
	Excluded     any      `json:"exclude_modules,omitempty"`
	Layers       any      `json:"layers_to_transform,omitempty"` // a list of indices, or one
	LayerLists   any      `json:"layers_pattern,omitempty"`      // the names of the lists that those count in
	WholeModules []string `json:"modules_to_save,omitempty"`

	// FanInFanOut is only a hint: peft goes by the class of each layer, and so does [Adapter.Merge].
	FanInFanOut bool              `json:"fan_in_fan_out"`
	AutoMapping map[string]string `json:"auto_mapping,omitempty"` // the class of a model without a Task
}

// refused are the keys of the variants of LoRA that we lack.
const refused = `use_dora lora_bias use_qalora use_bdlora alora_invocation_tokens trainable_token_indices target_parameters layer_replication
	megatron_config arrow_config kasa_config monteclora_config`

func parse(text []byte) (Config, error) {
	var keys map[string]any
	if err := json.Unmarshal(text, &keys); err != nil {
		return Config{}, err
	}
	if keys["peft_type"] != "LORA" {
		return Config{}, fmt.Errorf("peft_type is %v, and only LORA is supported", keys["peft_type"])
	}
	for key := range strings.FieldsSeq(refused) {
		if value := fmt.Sprint(keys[key]); !slices.Contains([]string{"<nil>", "false", "[]", "map[]"}, value) {
			return Config{}, fmt.Errorf("%s is not supported, and is %.80s; save the model after peft's merge_and_unload", key, value)
		}
	}
	if start := fmt.Sprint(keys["init_lora_weights"]); !slices.Contains([]string{"<nil>", "true", "false", "gaussian", "eva", "orthogonal"}, start) {
		return Config{}, fmt.Errorf("init_lora_weights is %.80s, which may change the base's weights and is not supported; save the model after peft's merge_and_unload", start)
	}
	c := Config{Rank: 8, Alpha: 8}
	return c, json.Unmarshal(text, &c)
}

// scale returns the factor of a module's update, whose weights have a rank.
func (c Config) scale(module string, rank int) (float64, error) {
	wanted, err := c.RankPattern.lookUp(module, float64(c.Rank))
	if err != nil {
		return 0, err
	} else if wanted != float64(rank) {
		return 0, fmt.Errorf("the weights of %s have rank %d, and the config says %v", module, rank, wanted)
	}
	alpha, err := c.AlphaPattern.lookUp(module, c.Alpha)
	if c.RankStable {
		return alpha / math.Sqrt(wanted), err
	}
	return alpha / wanted, err
}

// adapts reports whether the config chooses a module.
func (c Config) adapts(module string) (bool, error) {
	if excluded, err := chooses(c.Excluded, module); excluded || err != nil {
		return false, err
	}
	if c.Targets == nil || c.Targets == "all-linear" { // for which peft has a list, as the weights show
		return true, nil
	}
	chosen, err := chooses(c.Targets, module)
	layers := listOf(c.Layers)
	if !chosen || layers == nil || slices.Contains(listOf(c.Targets), module) {
		return chosen, err
	}
	parts, lists := strings.Split(module, "."), listOf(c.LayerLists)
	for i := 1; i < len(parts); i++ {
		if _, err := strconv.Atoi(parts[i]); err != nil {
			continue
		}
		if counted, err := matches(`(.*\.)?(`+strings.Join(lists, "|")+`)`, strings.Join(parts[:i], ".")); counted || lists == nil || err != nil {
			return slices.Contains(layers, parts[i]), err
		}
	}
	return false, nil
}

func chooses(modules any, module string) (bool, error) {
	if pattern, ok := modules.(string); ok {
		return matches(pattern, module)
	}
	return slices.ContainsFunc(listOf(modules), func(end string) bool { return strings.HasSuffix("."+module, "."+end) }), nil
}

// listOf returns the elements of a JSON array, or one value, as text.
func listOf(value any) (list []string) {
	elements, ok := value.([]any)
	if !ok && value != nil && value != "" {
		elements = []any{value}
	}
	for _, e := range elements {
		list = append(list, fmt.Sprint(e))
	}
	return list
}

// matches reports whether a regular expression of Python's matches all of a name.
func matches(pattern, name string) (bool, error) {
	re, err := regexp2.Compile(`^(?:`+pattern+`)$`, regexp2.RE2)
	if err != nil {
		return false, fmt.Errorf("the pattern %.80q is not understood: %w", pattern, err)
	}
	re.MatchTimeout = time.Second
	return re.MatchString(name)
}

// patterns give some modules a number of their own. The first that matches the end of a name counts.
type patterns []pattern

type pattern struct {
	end   string
	value float64
}

func (all patterns) lookUp(module string, otherwise float64) (float64, error) {
	for _, p := range all {
		if found, err := matches(`(.*\.)?(`+p.end+`)`, module); found || err != nil {
			return p.value, err
		}
	}
	return otherwise, nil
}

func (all *patterns) UnmarshalJSON(text []byte) error {
	var values map[string]float64
	if err := json.Unmarshal(text, &values); err != nil || values == nil {
		return err
	}
	for tokens := json.NewDecoder(strings.NewReader(string(text))); len(values) > 0; { // for their order
		token, err := tokens.Token()
		if err != nil {
			return err
		}
		if end, ok := token.(string); ok {
			*all = append(*all, pattern{end, values[end]})
			delete(values, end)
		}
	}
	return nil
}

// MarshalJSON loses the order, which is of no matter among the whole names that [NewConfig] gives.
func (all patterns) MarshalJSON() ([]byte, error) {
	values := map[string]float64{}
	for _, p := range all {
		values[p.end] = p.value
	}
	return json.Marshal(values)
}

// NewConfig returns the config of some updates. The first by name gives the rank and alpha, and patterns those that differ.
func NewConfig(updates map[string]Update) Config {
	c, modules := Config{Kind: "LORA"}, slices.Sorted(maps.Keys(updates))
	for i, module := range modules {
		rank := updates[module].A.Dim(0)
		alpha, _ := strconv.ParseFloat(fmt.Sprintf("%.12g", updates[module].Scale*float64(rank)), 64) // 16/3*3 is 16
		if i == 0 {
			c.Rank, c.Alpha = rank, alpha
		}
		if rank != c.Rank {
			c.RankPattern = append(c.RankPattern, pattern{"^" + module, float64(rank)})
		}
		if alpha != c.Alpha {
			c.AlphaPattern = append(c.AlphaPattern, pattern{"^" + module, alpha})
		}
	}
	c.Targets = modules
	return c
}
