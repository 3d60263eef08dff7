"""Records what diffusers gives.

With no arguments it writes the tiny pipeline and answers.json beside itself.
With a folder and pipelines, it samples each and writes answers.json there.
"""

import inspect
import itertools
import json
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import diffusers
import torch
from safetensors.torch import load_file, save_file

TINY: dict[str, Any] = {
    "sample_size": 4,
    "block_out_channels": [4, 6],
    "layers_per_block": 1,
    "down_block_types": ["DownBlock2D", "AttnDownBlock2D"],
    "up_block_types": ["AttnUpBlock2D", "UpBlock2D"],
    "norm_num_groups": 2,
    "attention_head_dim": None,
    "downsample_padding": 0,
    "flip_sin_to_cos": False,
    "freq_shift": 1,
    "norm_eps": 1e-3,
}
NETWORKS: dict[str, dict[str, Any]] = {
    "as in DDPM": {},
    "residual resampling": {
        "down_block_types": ["AttnDownBlock2D", "DownBlock2D"],
        "downsample_type": "resnet",
        "upsample_type": "resnet",
        "resnet_time_scale_shift": "scale_shift",
        "mid_block_scale_factor": 1.5,
        "attention_head_dim": 2,
        "num_class_embeds": 3,
        "time_embedding_type": "learned",
        "num_train_timesteps": 50,
        "time_embedding_dim": 5,
        "act_fn": "mish",
    },
    "no middle": {
        "block_out_channels": [5, 5],
        "norm_num_groups": 1,
        "down_block_types": ["DownBlock2D", "ResnetDownsampleBlock2D"],
        "up_block_types": ["ResnetUpsampleBlock2D", "UpBlock2D"],
        "mid_block_type": None,
        "downsample_padding": 1,
        "flip_sin_to_cos": True,
        "freq_shift": 0,
        "center_input_sample": True,
        "class_embed_type": "timestep",
        "out_channels": 2,
    },
}
SCHEDULERS: list[dict[str, Any]] = [
    {},
    {"variance_type": "fixed_large", "clip_sample_range": 0.7, "steps_offset": 1},
    {"variance_type": "fixed_small_log", "beta_schedule": "scaled_linear"},
    {"variance_type": "learned", "beta_schedule": "sigmoid"},
    {"variance_type": "learned_range", "timestep_spacing": "linspace"},
    {"beta_schedule": "squaredcos_cap_v2", "prediction_type": "sample"},
    {"thresholding": True, "dynamic_thresholding_ratio": 0.6, "sample_max_value": 1.2},
    {"trained_betas": [0.02 * i for i in range(1, 21)], "num_train_timesteps": 20},
    {
        "prediction_type": "v_prediction",
        "rescale_betas_zero_snr": True,
        "timestep_spacing": "trailing",
        "clip_sample": False,
        "set_alpha_to_one": False,
    },
]
OLD_NAMES = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}


def wave(phase: int, *shape: int) -> torch.Tensor:
    i = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(0.37 * i * i + i + phase).float().reshape(shape)


def numbers(*tensors: torch.Tensor) -> list[float]:
    return [float(f"{x:.6g}") for t in tensors for x in t.flatten().tolist()]


def build(config: dict[str, Any]) -> Any:
    """Returns a network whose weights are waves, in the order of their names."""
    unet = diffusers.UNet2DModel(**config)
    for i, (name, p) in enumerate(sorted(unet.named_parameters())):
        scale = p[0].numel() ** -0.5 if p.dim() > 1 else 0.3
        p.data = wave(i, *p.shape) * scale + (p.dim() == 1 and name.endswith("weight"))
    return unet


def network(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the output, and the product of each gradient with a wave."""
    unet = build(config)
    labels = None if unet.class_embedding is None else torch.tensor([2, 0])
    y = unet(wave(1, 2, 3, 4, 6), torch.tensor([3, 41]), labels).sample
    (y * wave(2, *y.shape)).mean().backward()
    named = sorted(unet.named_parameters())
    slopes = numbers(*((p.grad * wave(3, *p.shape)).sum() for _, p in named))
    return {"Config": config, "Output": numbers(y), "Gradients": slopes}


def scheduler(method: str, config: dict[str, Any], eta: float) -> dict[str, Any]:
    """Returns the images after each of seven steps, and the loss."""
    s = getattr(diffusers, method).from_config(config)
    s.set_timesteps(7)
    wide = config.get("variance_type", "").startswith("learned")
    x, path = wave(0, 2, 1, 3), []
    for i, t in enumerate(s.timesteps):
        predicted = x * 0.9 + wave(10 + i, 2, 1, 3) * 0.1
        if wide:
            predicted = torch.cat([predicted, wave(20 + i, 2, 1, 3).abs()], 1)
        noise = wave(30 + i, 2, 1, 3)
        with mock.patch(f"{type(s).__module__}.randn_tensor", return_value=noise):
            more = {"eta": eta} if eta else {}
            x = s.step(predicted, t, x, **more).prev_sample
        path.append(x)
    clean, noise, predicted = (wave(i, 2, 1, 3) for i in (1, 2, 3))
    t = torch.tensor([len(s) // 4, len(s) - 1])
    target, weight = noise, torch.ones(2)
    if s.config.prediction_type == "v_prediction":
        target = s.get_velocity(clean, noise, t)
    elif s.config.prediction_type == "sample":
        target, weight = clean, s.alphas_cumprod[t] / (1 - s.alphas_cumprod[t])
    loss = ((predicted - target) ** 2 * weight[:, None, None]).mean()
    s.set_timesteps(min(48, len(s) // 2))
    return {
        "Config": config | {"_class_name": method},
        "Eta": eta,
        "Timesteps": s.timesteps.tolist(),
        "Output": numbers(*path, s.add_noise(clean, noise, t), loss),
    }


def sample(name: str) -> dict[str, list[float]]:
    """Returns an image by the pipeline and one by DDIM, with waves for noise."""
    own = diffusers.DiffusionPipeline.from_pretrained(name)
    phases = itertools.count()

    def draw(shape: tuple[int, ...], **_: Any) -> torch.Tensor:
        return wave(next(phases), *shape) * 1.4

    def run(pipeline: Any, **more: float) -> list[float]:
        pipeline.set_progress_bar_config(disable=True)
        with (
            mock.patch(f"{type(pipeline).__module__}.randn_tensor", draw),
            mock.patch(f"{type(pipeline.scheduler).__module__}.randn_tensor", draw),
        ):
            images = pipeline(num_inference_steps=4, output_type="np", **more).images
        return numbers(torch.tensor(images).permute(0, 3, 1, 2))

    ddim = diffusers.DDIMPipeline(own.unet, own.scheduler)
    return {"Own": run(own), "DDIM": run(ddim, eta=0.5)}


def save_tiny(folder: Path) -> None:
    """Saves a pipeline in halves, with the old names of attention."""
    s = diffusers.DDPMScheduler(variance_type="fixed_large", beta_end=0.005)
    diffusers.DDPMPipeline(build(TINY).half(), s).save_pretrained(folder)
    path = folder / "unet" / "diffusion_pytorch_model.safetensors"
    weights = {name: t.clone() for name, t in load_file(path).items()}
    for new, old in OLD_NAMES.items():
        weights = {name.replace(new, old): t for name, t in weights.items()}
    save_file(weights, path, {"format": "pt"})


def keys(*classes: Any) -> list[str]:
    found = {k for c in classes for k in inspect.signature(c.__init__).parameters}
    return sorted(found - {"self"})


def write(path: Path, answers: dict[str, Any]) -> None:
    lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    if len(sys.argv) > 1:
        write(Path(sys.argv[1], "answers.json"), {n: sample(n) for n in sys.argv[2:]})
        return
    here = Path(__file__).parent
    save_tiny(here / "tiny")
    write(here / "answers.json", {"testdata/tiny": sample(str(here / "tiny"))})
    write(here / "networks.json", {k: network(TINY | v) for k, v in NETWORKS.items()})
    cases = [("DDPMScheduler", c, 0.0) for c in SCHEDULERS] + [
        ("DDIMScheduler", c, i % 3 / 2)
        for i, c in enumerate(SCHEDULERS)
        if not c.get("variance_type", "").startswith("learned")
    ]
    write(here / "schedulers.json", {str(i): scheduler(*c) for i, c in enumerate(cases)})
    schedulers = keys(diffusers.DDPMScheduler, diffusers.DDIMScheduler)
    write(
        here / "keys.json",
        {"unet": keys(diffusers.UNet2DModel), "scheduler": schedulers},
    )


if __name__ == "__main__":
    main()
