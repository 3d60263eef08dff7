"""The workloads of bench/workloads/agents.go and research.go, in eager PyTorch."""

import math
import random
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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


def reinforce() -> Call:
    policy = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 2))
    opt, env = torch.optim.Adam(policy.parameters(), 1e-3, fused=True), CartPole()
    log_probs: list[Tensor] = []

    def call() -> None:
        nonlocal env
        for _ in range(1000):
            probs = policy(env.observe()).softmax(-1)
            action = int(probs.multinomial(1, True))
            log_probs.append(probs[action].log())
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


def dqn() -> Call:
    capacity = 100_000
    q, target = (nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)) for _ in range(2))
    opt, env, count = torch.optim.Adam(q.parameters(), 1e-3, fused=True), CartPole(), 0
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


def workloads() -> dict[str, Callable[[], Call]]:
    return {f"research/{f.__name__}": f for f in (reinforce, dqn, row)}
