"""The workloads of bench/workloads/agents.go and research.go, in eager PyTorch."""

import math
import random
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Call = Callable[[], object]


class CartPole:
    def __init__(self) -> None:
        self.state, self.steps = [random.uniform(-0.05, 0.05) for _ in range(4)], 0

    def observe(self) -> Tensor:
        return torch.tensor(self.state)

    def step(self, action: int) -> bool:
        x, speed, angle, spin = self.state
        sin, cos = math.sin(angle), math.cos(angle)
        push = (20 * action - 10 + 0.05 * spin * spin * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos * cos / 1.1))
        self.state = [x + 0.02 * speed, speed + 0.02 * (push - 0.05 * turn * cos / 1.1), angle + 0.02 * spin, spin + 0.02 * turn]
        self.steps += 1
        return abs(self.state[0]) > 2.4 or abs(self.state[2]) > 0.21 or self.steps == 500


def by_distribution(probs: Tensor) -> tuple[int, Tensor]:
    d = torch.distributions.Categorical(probs)
    drawn = d.sample()
    return int(drawn), d.log_prob(drawn)


def by_hand(probs: Tensor) -> tuple[int, Tensor]:
    action = int(probs.multinomial(1, True))
    return action, probs[action].log()


def reinforce(lean: bool) -> Call:
    choose = by_hand if lean else by_distribution
    policy = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 2))
    opt, env = torch.optim.Adam(policy.parameters(), 1e-3, fused=lean), CartPole()
    log_probs: list[Tensor] = []

    def call() -> None:
        nonlocal env
        for _ in range(1000):
            action, log_prob = choose(policy(env.observe()).softmax(-1))
            log_probs.append(log_prob)
            if not env.step(action):
                continue
            returns = [1.0]
            while len(returns) < len(log_probs):
                returns.append(1 + 0.99 * returns[-1])
            r = torch.tensor(returns[::-1])
            opt.zero_grad()
            (-(torch.stack(log_probs) * (r - r.mean()) / (r.std() + 1e-8)).sum()).backward()
            opt.step()
            env = CartPole()
            log_probs.clear()

    return call


def dqn(lean: bool) -> Call:
    capacity = 100_000
    q, target = (nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)) for _ in range(2))
    opt, env, count = torch.optim.Adam(q.parameters(), 1e-3, fused=lean), CartPole(), 0
    states, nexts = torch.zeros(capacity, 4), torch.zeros(capacity, 4)
    actions, ends = torch.zeros(capacity, 1, dtype=torch.int64), torch.zeros(capacity)

    def call() -> None:
        nonlocal env, count
        for _ in range(100):
            state, action, at = env.observe(), random.randrange(2), count % capacity
            if random.random() > 0.1:
                with torch.no_grad():
                    action = int(q(state).argmax())
            done = env.step(action)
            states[at], nexts[at], actions[at], ends[at] = state, env.observe(), action, done
            count += 1
            if done:
                env = CartPole()
            batch = torch.randint(min(count, capacity), (64,))
            with torch.no_grad():
                goal = target(nexts[batch]).amax(1) * (1 - ends[batch]) * 0.99 + 1
            opt.zero_grad()
            F.huber_loss(q(states[batch]).gather(1, actions[batch]).squeeze(1), goal).backward()
            opt.step()
        target.load_state_dict(q.state_dict())

    return call


def row() -> Call:
    buffer, values, at = torch.zeros(100_000, 64), [0.0] * 64, 0

    def call() -> None:
        nonlocal at
        for _ in range(1000):
            buffer[at] = torch.tensor(values)
            at = (at + 1) % len(buffer)

    return call


def timed(fn: Callable, *args: Tensor) -> Call:
    def call() -> None:
        fn(*args)

    return call


def cholesky(n: int) -> Call:
    a = torch.randn(n, n)
    return timed(torch.linalg.cholesky, a @ a.T + n * torch.eye(n))


def solve(n: int) -> Call:
    return timed(torch.linalg.solve, torch.randn(n, n), torch.randn(n, 16))


def fft() -> Call:
    return timed(torch.fft.fft, torch.randn(64, 4096, dtype=torch.complex64))


def rfft() -> Call:
    return timed(torch.fft.rfft, torch.randn(64, 4096))


def ctc() -> Call:
    logits, targets = torch.randn(200, 32, 30, requires_grad=True), torch.randint(1, 30, (32, 20))
    frames, labels = torch.full((32,), 200), torch.full((32,), 20)
    return timed(lambda: torch.autograd.grad(F.ctc_loss(logits.log_softmax(-1), targets, frames, labels), logits))


def transformer_step(block: Callable[[int, int], nn.Module], reads_norms: bool, checkpoints: bool) -> Call:
    blocks, x = nn.ModuleList(block(128, 4) for _ in range(12)), torch.randn(8, 128, 128)
    opt = torch.optim.Adam(blocks.parameters(), 1e-4, fused=True)

    def call() -> None:
        h = x
        for b in blocks:
            h = checkpoint(b, h, use_reentrant=False) if checkpoints else b(h)
        opt.zero_grad()
        h.square().mean().backward()
        for p in blocks.parameters():
            if reads_norms and p.grad is not None:
                p.grad.norm().item()
        opt.step()

    return call


def workloads(block: Callable[[int, int], nn.Module]) -> dict[str, Callable[[], Call]]:
    builds: dict[str, Callable[[], Call]] = {f.__name__: f for f in (row, fft, rfft, ctc)}
    builds |= {f.__name__ + "-lean" * lean: partial(f, lean) for f in (reinforce, dqn) for lean in (False, True)}
    builds |= {f"{f.__name__}-{n}": partial(f, n) for f in (cholesky, solve) for n in (128, 512)}
    for name, flags in {"step": (False, False), "step-norms": (True, False), "step-checkpoint": (False, True)}.items():
        builds[name] = partial(transformer_step, block, *flags)
    return {f"research/{name}": build for name, build in builds.items()}
