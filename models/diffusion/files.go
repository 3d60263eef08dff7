package diffusion

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/saving"
	"github.com/tinyrepl/tinyrepl/models/unet"
)

// index is model_index.json, which names each part by its library and its class.
type index struct {
	Pipeline  string    `json:"_class_name"`
	Scheduler [2]string `json:"scheduler"`
}

var indexKeys = keys.Table{Only: map[string]string{
	"_class_name": `"DDPMPipeline" or "DDIMPipeline"`,
	"scheduler":   `["diffusers", "DDPMScheduler"] or ["diffusers", "DDIMScheduler"]`,
	"unet":        `["diffusers", "UNet2DModel"]`,
}}

var schedulerKeys = keys.Table{
	Idle: "_class_name", // the index has the last word
	Only: map[string]string{"predict_epsilon": "true"},
}

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.OpenPipeline(name)
	if err != nil {
		return nil, err
	}
	m := &Model{}
	if m.Scheduler, err = readScheduler(r); err != nil {
		return nil, err
	}
	if m.UNet, err = unet.Read(r); err != nil {
		return nil, err
	}
	return m, nil
}

func readScheduler(pipeline *hub.Repo) (Scheduler, error) {
	var parts index
	s := DDPM()
	file, err := keys.Read(pipeline, "model_index.json")
	if err == nil {
		err = file.Decode(&parts, indexKeys)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w, so it is no DDPMPipeline or DDIMPipeline of diffusers", err)
	}
	if err != nil {
		return s, err
	}
	if parts.Pipeline == "DDIMPipeline" || parts.Scheduler[1] == ddim {
		s.Method = ddim
	}
	r, err := pipeline.Component("scheduler", "scheduler_config.json")
	if err == nil {
		file, err = keys.Read(r, "scheduler_config.json")
	}
	if err == nil {
		err = file.Decode(&s, schedulerKeys)
	}
	if err != nil {
		return s, err
	}
	if err := s.check(); err != nil {
		return s, file.Errorf("%w", err)
	}
	return s, nil
}

// Save writes the model as a folder that [Load] and diffusers' DiffusionPipeline.from_pretrained read. Such a folder has no place for Scheduler.Eta.
func (m *Model) Save(folder string) error {
	s := m.Scheduler
	if err := s.check(); err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	if s.Method == ddim && s.Schedule == "sigmoid" && s.Betas == nil { // a name that diffusers knows only for DDPM
		for t := range s.TrainSteps {
			s.Betas = append(s.Betas, m.Scheduler.beta(t))
		}
	}
	config, err := objectOf(m.UNet.Config)
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	config["_class_name"] = "UNet2DModel"
	for key := range strings.FieldsSeq(nullable) {
		if text := string(config[key].(json.RawMessage)); text == "0" || text == `""` {
			config[key] = json.RawMessage("null")
		}
	}
	scheduler, err := objectOf(s)
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return saving.Model{
		Network: m.UNet, Weights: "unet/diffusion_pytorch_model.safetensors", Config: config,
		JSON: map[string]saving.Edits{
			"scheduler/scheduler_config.json": scheduler,
			"model_index.json": {
				"_class_name": strings.Replace(s.Method, "Scheduler", "Pipeline", 1),
				"scheduler":   []string{"diffusers", s.Method}, "unet": []string{"diffusers", "UNet2DModel"},
			},
		},
	}.Save(folder)
}

// nullable are the keys of a network's config whose zero value diffusers writes as null.
const nullable = "mid_block_type attention_head_dim attn_norm_num_groups num_train_timesteps num_class_embeds class_embed_type"

func objectOf(settings any) (saving.Edits, error) {
	var values map[string]json.RawMessage
	text, err := json.Marshal(settings)
	if err == nil {
		err = json.Unmarshal(text, &values)
	}
	object := saving.Edits{}
	for key, value := range values {
		object[key] = value
	}
	return object, err
}
