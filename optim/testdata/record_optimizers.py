"""Records trajectories for the tests of package optim: python record_optimizers.py

LARS and LAMB, which PyTorch lacks, are written out here from the formulas of their papers.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler, swa_utils

STEPS = 20
SHAPES: list[tuple[int, ...]] = [(4, 3), (3,), ()]


def wave(shape: tuple[int, ...] | torch.Size, phase: int) -> Tensor:
    """Returns numbers that the Go tests can make again."""
    i = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(0.37 * i * i + i + phase).float().reshape(shape)


def trajectory(
    make: Callable[[list[Tensor]], Any],
    shapes: list[tuple[int, ...]] = SHAPES,
    clip: Callable[[list[Tensor]], object] = len,
    dtype: torch.dtype = torch.float32,
) -> list[list[float]]:
    """Returns all the elements after each step. The second parameter has no gradient at every third step."""
    params = [
        wave(shape, i + 1).to(dtype).requires_grad_() for i, shape in enumerate(shapes)
    ]
    opt = make(params)
    rows = []
    for step in range(STEPS):
        for i, p in enumerate(params):
            p.grad = None
            if i != 1 or step % 3 != 0:
                (p - wave(p.shape, 10 + step)).square().sum().backward()
        clip(params)
        with torch.no_grad():
            opt.step()
        digits = 16 if dtype == torch.float64 else 7
        rows.append(
            [float(f"{x:.{digits}g}") for p in params for x in p.flatten().tolist()]
        )
    return rows


class LARS:
    """Algorithm 1 of "Large Batch Training of Convolutional Networks", at a constant rate."""

    def __init__(
        self, params: list[Tensor], lr: float, trust: float, decay: float
    ) -> None:
        self.params, self.lr, self.trust, self.decay = params, lr, trust, decay
        self.velocity = [torch.zeros_like(p) for p in params]

    def step(self) -> None:
        for w, v in zip(self.params, self.velocity, strict=True):
            if w.grad is not None:
                local = self.trust * w.norm() / (w.grad.norm() + self.decay * w.norm())
                v.copy_(0.9 * v + self.lr * local * (w.grad + self.decay * w))
                w.sub_(v)


class LAMB:
    """Algorithm 2 of "Large Batch Optimization for Deep Learning", with the identity as its scaling function."""

    def __init__(self, params: list[Tensor], lr: float, decay: float) -> None:
        self.params, self.lr, self.decay = params, lr, decay
        self.state = [
            (
                torch.zeros_like(p),
                torch.zeros_like(p),
                torch.zeros((), dtype=torch.float64),
            )
            for p in params
        ]

    def step(self) -> None:
        for x, (m, v, t) in zip(self.params, self.state, strict=True):
            if x.grad is not None:
                t.add_(1)
                m.copy_(0.9 * m + 0.1 * x.grad)
                v.copy_(0.999 * v + 0.001 * x.grad**2)
                r = (
                    m / (1 - 0.9**t) / ((v / (1 - 0.999**t)).sqrt() + 1e-6)
                    + self.decay * x
                )
                x.sub_(self.lr * x.norm() / r.norm() * r)


def groups(p: list[Tensor]) -> optim.Optimizer:
    second: dict[str, Any] = {
        "params": p[1:],
        "lr": 0.01,
        "weight_decay": 0,
        "betas": (0.5, 0.9),
    }
    return optim.AdamW([{"params": p[:1]}, second], 0.1, weight_decay=0.3)


def trajectories() -> dict[str, Any]:
    return {
        "SGD": trajectory(lambda p: optim.SGD(p, 0.1)),
        "SGD with momentum": trajectory(
            lambda p: optim.SGD(p, 0.05, momentum=0.9, weight_decay=0.1)
        ),
        "Nesterov": trajectory(
            lambda p: optim.SGD(p, 0.05, momentum=0.8, nesterov=True)
        ),
        "Dampening": trajectory(lambda p: optim.SGD(p, 0.05, 0.8, 0.3, 0.1)),
        "AMSGrad": trajectory(lambda p: optim.AdamW(p, 0.1, (0.9, 0.7), amsgrad=True)),
        "Adam": trajectory(lambda p: optim.Adam(p, 0.1)),
        "Adam in float64": trajectory(
            lambda p: optim.Adam(p, 0.1, (0.0, 0.9), 0.01, 0.2), dtype=torch.float64
        ),
        "AdamW": trajectory(lambda p: optim.AdamW(p, 0.1)),
        "groups": trajectory(groups),
        "RMSprop": trajectory(lambda p: optim.RMSprop(p, 0.01)),
        "centered RMSprop": trajectory(
            lambda p: optim.RMSprop(p, 0.01, 0.9, 0.01, 0.1, 0.5, centered=True)
        ),
        "LARS": trajectory(lambda p: LARS(p, 2, 0.02, 0.1)),
        "LAMB": trajectory(lambda p: LAMB(p, 0.05, 0.1)),
        "Muon": trajectory(lambda p: optim.Muon(p, 0.05), [(4, 3), (2, 3)]),
        "Adagrad": trajectory(lambda p: optim.Adagrad(p, 0.1, lr_decay=0.2)),
        "clipped norm": trajectory(
            lambda p: optim.SGD(p, 0.1),
            clip=lambda p: torch.nn.utils.clip_grad_norm_(p, 6),
        ),
        "clipped value": trajectory(
            lambda p: optim.SGD(p, 0.1),
            clip=lambda p: torch.nn.utils.clip_grad_value_(p, 1),
        ),
    }


def rates(make: Callable[[optim.Optimizer], lr_scheduler.LRScheduler]) -> list[float]:
    opt = optim.SGD([torch.zeros(1)], 0.5)
    scheduler = make(opt)
    seen = []
    for _ in range(STEPS):
        seen.append(float(f"{opt.param_groups[0]['lr']:.9g}"))
        opt.step()
        scheduler.step()
    return seen


def warm_cosine(opt: optim.Optimizer) -> lr_scheduler.LRScheduler:
    parts = [
        lr_scheduler.LinearLR(opt, 1 / 5, total_iters=4),
        lr_scheduler.CosineAnnealingLR(opt, 15),
    ]
    return lr_scheduler.SequentialLR(opt, parts, [5])


def schedules() -> dict[str, Any]:
    return {
        "Warmup": rates(lambda o: lr_scheduler.LinearLR(o, 1 / 5, total_iters=4)),
        "Cosine": rates(lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS, 0.05)),
        "Warmup then Cosine": rates(warm_cosine),
        "StepDecay": rates(lambda o: lr_scheduler.StepLR(o, 3, 0.7)),
        "OneCycle": rates(
            lambda o: lr_scheduler.OneCycleLR(o, 0.5, STEPS, cycle_momentum=False)
        ),
    }


METRICS = [5, 4, 3.9999, 4.1, 3.8, 3.85, 3.79, torch.nan, 3.9, 4, 4, 4, 2, 6, 2, 2] * 2


def plateau(**options: Any) -> list[float]:
    opt = optim.SGD([torch.zeros(1)], 0.5)
    scheduler = lr_scheduler.ReduceLROnPlateau(opt, **options)
    seen = []
    for metric in METRICS:
        scheduler.step(metric)
        seen.append(float(f"{opt.param_groups[0]['lr']:.9g}"))
    return seen


def plateaus() -> dict[str, Any]:
    return {
        "defaults": plateau(),
        "impatient": plateau(patience=0),
        "cooldown": plateau(factor=0.5, patience=1, cooldown=2, min_lr=0.02),
        "share": plateau(factor=0.5, patience=2, threshold=0.1, eps=0.05),
        "maximum": plateau(mode="max", factor=0.5, patience=3, threshold=0.1),
        "amount": plateau(factor=0.5, patience=2, threshold=0.1, threshold_mode="abs"),
    }


def averaged(**options: Any) -> dict[str, list[float]]:
    """Returns the state of an average after five steps of its model, and again after update_bn."""
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))
    for phase, (_, p) in enumerate(sorted(model.named_parameters())):
        p.data = wave(p.shape, phase)
    opt, average = optim.SGD(model.parameters(), 0.1), swa_utils.AveragedModel(model, **options)
    for step in range(5):
        opt.zero_grad()
        (model(wave((4, 3), 10 + step)) - wave((4, 2), 20)).square().mean().backward()
        opt.step()
        average.update_parameters(model)

    def state(prefix: str) -> dict[str, list[float]]:
        return {
            prefix + name: [float(f"{x:.7g}") for x in t.flatten().tolist()]
            for name, t in average.state_dict().items()
        }

    before = state("")
    swa_utils.update_bn([wave((rows, 3), rows) for rows in (4, 6, 4)], average)
    return before | state("refreshed ")


def averages() -> dict[str, Any]:
    ema = swa_utils.get_ema_multi_avg_fn(0.7)
    with_buffers = averaged(multi_avg_fn=ema, use_buffers=True)
    with_buffers["module.1.num_batches_tracked"] = [5]  # we copy what is no float
    return {
        "SWA": averaged(),
        "EMA": averaged(multi_avg_fn=ema),
        "EMA of buffers": with_buffers,
    }


def rosenbrock(p: list[Tensor]) -> Tensor:
    x = torch.cat([p[0].flatten(), p[1][None]])
    return (100 * (x[1:] - x[:-1].square()).square() + (1 - x[:-1]).square()).sum()


def ripples(p: list[Tensor]) -> Tensor:
    return (p[0] * 5).sin().sum() + (p[0] - p[1]).square().sum() * 0.1 + p[1].abs()


def valley(p: list[Tensor]) -> Tensor:
    """Has a slope that is steep up to its very bottom, which a line search must close in on."""
    x = p[0].sum() + p[1]
    return (x.square() + 1e-4).sqrt() + 0.8 * x


def pinn(p: list[Tensor]) -> Tensor:
    """Returns how far a small network is from solving u'' = -u with u(0) = 1."""
    x = wave((8, 1), 7).to(p[0].dtype).requires_grad_()
    u = (x * p[0][0] + p[0][1]).tanh().sum(1, keepdim=True) * p[1]
    slope = torch.autograd.grad(u.sum(), x, create_graph=True)[0]
    bend = torch.autograd.grad(slope.sum(), x, create_graph=True)[0]
    return (bend + u).square().mean() + (p[0][1].tanh().sum() * p[1] - 1).square()


def descent(
    loss: Callable[[list[Tensor]], Tensor],
    dtype: torch.dtype = torch.float64,
    **options: Any,
) -> list[list[float]]:
    """Returns, for each of four steps of L-BFGS, its loss, the calls of the closure so far, and the parameters. The last of those is unused."""
    shapes: list[tuple[int, ...]] = [(2, 3), (), (1,)]
    params = [wave(s, i + 1).to(dtype).requires_grad_() for i, s in enumerate(shapes)]
    opt, calls = optim.LBFGS(params, **options), 0

    def closure() -> Tensor:
        nonlocal calls
        calls += 1
        opt.zero_grad()
        value = loss(params)
        value.backward()
        return value

    return [
        [opt.step(closure).item(), calls, *(x for p in params for x in p.flatten().tolist())]
        for _ in range(4)
    ]


def descents() -> dict[str, Any]:
    wolfe: dict[str, Any] = {"line_search_fn": "strong_wolfe"}
    return {
        "fixed steps": descent(rosenbrock, lr=0.2, max_iter=5),
        "line search": descent(rosenbrock, max_iter=8, history_size=3, **wolfe),
        "short first trial": descent(rosenbrock, lr=0.001, max_iter=3, max_eval=7, **wolfe),
        "long first trial": descent(ripples, lr=30, max_iter=3, max_eval=30, **wolfe),
        "narrow valley": descent(valley, lr=7, max_iter=1, max_eval=20, **wolfe),
        "trials run out": descent(valley, lr=40, max_iter=1, max_eval=4, **wolfe),
        "one iteration": descent(ripples, lr=2, max_iter=1, **wolfe),
        "flat enough": descent(rosenbrock, tolerance_grad=0.5, **wolfe),
        "still enough": descent(rosenbrock, tolerance_change=0.01, **wolfe),
        "PINN": descent(pinn, max_iter=5, **wolfe),
        "float32": descent(rosenbrock, torch.float32, max_iter=3, max_eval=9, **wolfe),
    }


def save(name: str, cases: dict[str, Any]) -> None:
    lines = [
        f"{json.dumps(key)}:{json.dumps(case, separators=(',', ':'))}"
        for key, case in cases.items()
    ]
    Path(__file__).with_name(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    save("trajectories.json", trajectories())
    save("schedules.json", schedules())
    save("plateaus.json", plateaus())
    save("averages.json", averages())
    save("descents.json", descents())
