"""The device behaves as the CPU does."""

import contextlib
import copy
import io
import multiprocessing
import pickle
import random
import unittest

import tinyrepl_torch
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def same_as_cpu(function, **tolerances):
    assert_close(function("tiny"), function("cpu"), check_device=False, equal_nan=True, **tolerances)


def random_view(x, rng):
    for _ in range(rng.randrange(4)):
        if x.dim() == 0:
            break
        axis, other = rng.randrange(x.dim()), rng.randrange(x.dim())
        start = rng.randrange(x.shape[axis])
        views = [x.transpose(axis, other), x.select(axis, start), x.narrow(axis, start, x.shape[axis] - start), x[:: rng.randint(1, 3)]]
        x = rng.choice([*views, x.unsqueeze(axis)] + ([x.diagonal(0, axis, other)] if axis != other else []))
    return x


class Memory(unittest.TestCase):
    def test_writes_through_random_views(self):
        def run(device):
            rng, base, seen = random.Random(0), torch.arange(60.0, device=device).reshape(3, 4, 5), []
            for step in range(60):
                target, other = random_view(base, rng), random_view(base, rng)
                seen.append(other + 1)  # which must keep its value, though it is computed after the write
                if step % 2:
                    target.mul_(-1)
                else:
                    torch.add(torch.ones_like(target), step, out=target)
                seen.append(other.clone())
            return base, seen

        same_as_cpu(run, check_stride=True)

    def test_as_strided(self):
        def run(device):
            x = torch.arange(24, device=device)
            x.as_strided((2, 3), (7, 2), 3).neg_()
            return x, x.as_strided((4, 3, 2), (1, 2, 0), 5), x.unfold(0, 5, 2)

        same_as_cpu(run)

    def test_views_as_other_types(self):
        def run(device):
            x = torch.tensor([1.5, -2.0, 0.0, 7.0], device=device)
            x.view(torch.int16)[1] = 0x4100
            return x, x.view(torch.uint8), x.view(torch.int64)

        same_as_cpu(run)

    def test_a_view_follows_its_base_through_a_resize(self):
        def run(device):
            x = torch.ones(3, device=device)
            view = x[1:]
            x.resize_(6)[2:] = 5
            return x, view

        same_as_cpu(run)

    def test_types(self):
        for dtype in torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float64:

            def run(device, dtype=dtype):
                x = torch.tensor([0, 1, 3, 100], device=device).to(dtype)
                return x + x, x * 2.5, x / 3, x.sum(), x > 1, x.sqrt(), x.max(0), 2**x[:3].int(), x.cumsum(0), x + torch.tensor(2)

            with self.subTest(dtype):
                same_as_cpu(run)

    def test_comparisons_with_integers_out_of_range(self):
        def run(device):
            x = torch.arange(3, device=device)
            return x.byte() == 256, x.byte() > -1, x.char() < 1000, x.int() != 2**32, x.bool() == 2, x.byte() < 256.0

        same_as_cpu(run)

    def test_a_lazy_clone_is_a_copy(self):
        same_as_cpu(lambda device: (x := torch.ones(2, device=device), x._lazy_clone().neg_()))

    def test_saving_and_copying(self):
        model = nn.BatchNorm1d(3).to("tiny")
        model(torch.randn(4, 3).to("tiny"))
        file = io.BytesIO()
        torch.save(model.state_dict(), file)
        twin, expected = copy.deepcopy(model), {name: value.clone() for name, value in model.state_dict().items()}
        model.running_mean.zero_()
        assert_close(twin.state_dict(), expected)
        assert_close(torch.load(io.BytesIO(file.getvalue())), expected)
        assert_close(torch.load(io.BytesIO(file.getvalue()), map_location="cpu"), expected, check_device=False)
        assert_close(pickle.loads(pickle.dumps(expected)), expected)
        self.assertEqual(torch.UntypedStorage(5, device="tiny").nbytes(), 5)

    def test_a_model_keeps_its_parameters_when_it_moves(self):
        def run(device):
            torch.manual_seed(0)
            model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
            model[1].weight = model[0].weight
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for place in device, "cpu", device:
                model.to(place)(torch.ones(2, device=place)).square().sum().backward()
                optimizer.step()
            self.assertIs(model[1].weight, model[0].weight)
            return model.state_dict()

        same_as_cpu(run)

    def test_a_data_loader_may_pin(self):
        (batch,) = torch.utils.data.DataLoader([torch.ones(2)], pin_memory=True)
        self.assertEqual(batch.to("tiny", non_blocking=True).to("cpu", non_blocking=True).tolist(), [[1, 1]])


class Errors(unittest.TestCase):
    def test_each_names_its_cause(self):
        x = torch.ones(3, device="tiny")
        for message, action in {
            "does not support aten.special_bessel_j0": lambda: torch.special.bessel_j0(x),
            "aten.tanh.default on complex numbers": lambda: x.to(torch.complex64).tanh(),
            "has no torch.float8_e5m2": lambda: x.to(torch.float8_e5m2),
            "same device": lambda: x + torch.ones(3),
            "there is no tiny:1": lambda: x.to("tiny:1"),
            "can't be cast": lambda: x.long().add_(0.5),
            "single memory location": lambda: x.expand(2, 3).add_(1),
            "refers to a single": lambda: x.as_strided((2, 2), (1, 1)).neg_(),
            "doesn't match the shape": lambda: x.add_(x.expand(2, 3)),
            "index 7 is out of range": lambda: x[torch.tensor([7])].sum().item(),
            "not from 0 to 1": lambda: nn.functional.binary_cross_entropy(x / 2, x * 255).item(),
        }.items():
            with self.subTest(message), self.assertRaisesRegex(RuntimeError, message):
                action()
        self.assertEqual(x.tolist(), [1, 1, 1])

    def test_a_forked_process_is_refused(self):
        def child():
            with self.assertRaisesRegex(RuntimeError, "forked"):
                torch.ones(1, device="tiny")

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        self.assertEqual(process.exitcode, 0)

    def test_log_and_round_trips(self):
        x = torch.ones(2, device="tiny")
        tinyrepl_torch.round_trips.clear()
        self.addCleanup(tinyrepl_torch.log_ops, False)
        with contextlib.redirect_stderr(io.StringIO()) as log:
            tinyrepl_torch.log_ops()
            x.exp().i0()
        self.assertIn("aten.exp.default(float32[2])", log.getvalue())
        self.assertEqual(tinyrepl_torch.round_trips, {"aten.i0.default": 1})


class BeyondOpInfo(unittest.TestCase):
    def test_affine_grids(self):
        def run(device):
            results = []
            for size in (2, 1, 3, 5), (2, 2, 3, 1, 4):
                rank = len(size) - 2
                theta = torch.arange(2.0 * rank * (rank + 1)).sin().reshape(2, rank, rank + 1).to(device).requires_grad_()
                x = torch.arange(float(torch.Size(size).numel())).cos().reshape(size).to(device)
                y = nn.functional.grid_sample(x, nn.functional.affine_grid(theta, size, False), align_corners=False)
                results += [y, *torch.autograd.grad(y.sum(), theta)]
            return results

        same_as_cpu(run)

    def test_gamma_functions_of_integers(self):
        same_as_cpu(lambda device: [f(torch.arange(1, 5, device=device)) for f in (torch.lgamma, torch.digamma, lambda x: x.polygamma(2))])


class Random(unittest.TestCase):
    def test_seeds(self):
        def draw(seed):
            torch.manual_seed(seed)
            return [torch.rand(8, device="tiny").tolist() for _ in range(2)]

        self.assertEqual(draw(1), draw(1))
        self.assertNotEqual(draw(1), draw(2))
        self.assertNotEqual(*draw(1))

    def test_a_generator_is_all_that_is_drawn_from(self):
        def draw(name, seed):
            return getattr(torch.empty(4, device="tiny"), name)(generator=torch.Generator().manual_seed(seed)).tolist()

        state = torch.get_rng_state()
        for name in "uniform_", "normal_", "exponential_", "cauchy_", "log_normal_":
            self.assertEqual(draw(name, 1), draw(name, 1))
            self.assertNotEqual(draw(name, 1), draw(name, 2))
        assert_close(torch.get_rng_state(), state)

    def test_moments(self):
        def run(device):
            torch.manual_seed(0)
            x = torch.ones(20000, device=device)
            draws = [
                x.clone().uniform_(-1, 2), x.clone().normal_(1, 0.5), x.clone().bernoulli_(0.3), torch.bernoulli(x / 4),
                x.clone().exponential_(2), torch.randint(-1, 3, x.shape, device=device), nn.functional.dropout(x, 0.2),
                torch.normal(x, 0.5), torch.multinomial(x[:3].cumsum(0), len(x), True), torch.randperm(len(x), device=device) / len(x),
            ]  # fmt: skip
            return [torch.std_mean(draw.float()) for draw in draws]

        same_as_cpu(run, atol=0.04, rtol=0)

    def test_a_checkpoint_draws_the_same_mask_again(self):
        x = torch.ones(64, device="tiny", requires_grad=True)
        y = checkpoint(lambda x: nn.functional.dropout(x, 0.5), x, use_reentrant=False)
        y.sum().backward()
        assert_close(x.grad, y.detach())


class Layers(unittest.TestCase):
    def test_recurrent(self):
        for kind in nn.RNN, nn.GRU, nn.LSTM:

            def run(device, kind=kind):
                torch.manual_seed(0)
                layer = kind(3, 4, 2, bidirectional=True).to(device)
                y = layer(torch.randn(3, 2, 3).to(device))[0]
                return y, torch.autograd.grad(y.square().sum(), list(layer.parameters()))

            with self.subTest(kind):
                same_as_cpu(run)

    @torch.no_grad()
    def test_fused_transformer_layers(self):
        for norm_first, activation in (False, "relu"), (True, "gelu"):

            def run(device, norm_first=norm_first, activation=activation):
                torch.manual_seed(0)
                layer = nn.TransformerEncoderLayer(8, 2, 6, 0, activation, batch_first=True, norm_first=norm_first).eval().to(device)
                x, causal = torch.randn(3, 3, 8).to(device), torch.ones(3, 3, dtype=torch.bool, device=device).triu(1)
                padding = causal.flip(0)
                return layer(x), layer(x, causal), layer(x, None, padding), layer(x, causal, padding), layer.self_attn(x, x, x, padding)

            same_as_cpu(run)

    def test_optimizers(self):
        for kind, options in [
            (torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
            (torch.optim.RMSprop, {}),
            (torch.optim.Adam, {}),
            (torch.optim.Adam, {"fused": True, "weight_decay": 0.1, "amsgrad": True}),
            (torch.optim.AdamW, {"fused": True, "maximize": True}),
        ]:

            def run(device, kind=kind, options=options):
                w = torch.linspace(-1, 2, 5, device=device).requires_grad_()
                optimizer = kind([w], lr=0.1, **options)
                for _ in range(4):
                    optimizer.zero_grad()
                    w.cos().sum().backward()
                    nn.utils.clip_grad_norm_([w], 1.0)
                    optimizer.step()
                return w

            with self.subTest(kind=kind, **options):
                same_as_cpu(run)
