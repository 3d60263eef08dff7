"""torch.compile(backend="tiny") gives eager PyTorch's answers."""

import copy
import unittest
from unittest import mock

import torch
import torch.nn.functional as F
from tinyrepl_torch import plan
from torch import nn
from torch.testing import assert_close


def compiled(function, **options):
    return torch.compile(function, backend="tiny", fullgraph=True, **options)


def with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = function(*inputs)
    return y, torch.autograd.grad(y.cos().sum(), inputs)


class Compile(unittest.TestCase):
    def setUp(self):
        torch._dynamo.reset()
        torch.manual_seed(0)

    def same_as_eager(self, function, *shapes, device="cpu", **options):
        ours = compiled(function, **options)
        for _ in range(3):  # the third call is a replay with no trace
            inputs = [torch.randn(shape).to(device) for shape in shapes]
            assert_close(with_gradients(ours, *inputs), with_gradients(function, *inputs), rtol=1e-4, atol=1e-4)

    def test_a_step_is_two_plans_and_saved_tensors_are_not_copied(self):
        ours = compiled(lambda x, w: (x @ w).tanh() @ w)
        replay, download = mock.Mock(wraps=plan.replay), mock.Mock(wraps=plan.download)
        with mock.patch.multiple(plan, replay=replay, download=download):
            with_gradients(ours, torch.randn(2, 3), torch.randn(3, 3))
        self.assertEqual((replay.call_count, download.call_count), (2, 3))

    def test_attention(self):
        mask = torch.randn(5, 4)
        for options in {"is_causal": True}, {"attn_mask": mask, "scale": 0.3}:
            self.same_as_eager(
                lambda q, k, v, options=options: F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options),
                (2, 4, 5, 3), (2, 2, 4, 3), (2, 2, 4, 3),
            )  # fmt: skip

    def test_tensors_of_the_device(self):
        self.same_as_eager(lambda x, w: F.max_pool2d(F.conv2d(x, w).relu(), 2), (2, 1, 6, 6), (3, 1, 3, 3), device="tiny")

    def test_dynamic_sizes(self):
        def function(x):
            return F.max_pool2d(x, 2).reshape(x.shape[0], -1).softmax(1) * x.shape[0]

        ours = compiled(function, dynamic=True)
        for size in 4, 6, 4:
            x = torch.randn(size, 2, size, 8)
            assert_close(with_gradients(ours, x), with_gradients(function, x))

    def test_numbers_that_change(self):
        def function(x, scale, count):
            return (x * scale + count).clamp(max=scale)

        ours, x = compiled(function), torch.randn(3)
        for args in (0.5, 1), (1.5, -2), (2.5, 3), (2.5, 0):
            assert_close(ours(x, *args), function(x, *args))

    def test_two_forward_passes_before_a_backward_pass(self):
        def run(function, x):
            return with_gradients(lambda x: function(x) * function(x + 1), x)

        x = torch.randn(3, 3)
        assert_close(run(compiled(lambda x: (x @ x).sin()), x), run(lambda x: (x @ x).sin(), x))

    def test_writes_to_inputs_and_strides_of_results(self):
        def function(x, y):
            x[1:].mul_(2)
            return x.t() + 1, x[0], y.t().exp().as_strided((2, 2), (1, 2)), y.argmax(), torch.tensor([1, 2]) + torch.arange(2)

        inputs = torch.randn(3, 4), torch.randn(3, 2)
        ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
        assert_close((compiled(function)(*ours), ours), (function(*theirs), theirs), check_stride=True)

    def test_results_share_memory_as_in_eager(self):
        def function(x):
            y, rows = x * 2, x.shape[0]
            return y[rows - 2 :], y.split(2, 1)[1], x[rows - 1], x.t()[1:rows]

        def run(function, device, grad):
            x = torch.arange(20.0, device=device).reshape(4, 5).requires_grad_(grad)
            results = function(x[1:, 1:])
            results[0].neg_()
            x.data.add_(1)
            values = [result.detach() for result in results]
            return values, grad and torch.autograd.grad(sum(result.square().sum() for result in results[::2]), x)

        for case in ("cpu", False), ("cpu", True), ("tiny", False):
            with self.subTest(case):
                assert_close(run(compiled(function, dynamic=True), *case), run(function, *case))

    def test_attention_leaves_the_generator_alone(self):
        x = torch.randn(1, 1, 2, 2)
        state = torch.get_rng_state()
        compiled(lambda x: F.scaled_dot_product_attention(x, x, x))(x)
        assert_close(torch.get_rng_state(), state)

    def test_running_statistics(self):
        ours, theirs, x = nn.BatchNorm2d(2), nn.BatchNorm2d(2), torch.randn(3, 2, 2, 2)
        for training in True, True, False:
            assert_close(with_gradients(compiled(ours.train(training)), x), with_gradients(theirs.train(training), x))
        assert_close(ours.state_dict(), theirs.state_dict())

    def test_dropout_advances_and_follows_the_seed(self):
        ours, x = compiled(lambda x: F.dropout(x, 0.5)), torch.ones(64, requires_grad=True)

        def masks():
            torch.manual_seed(1)
            return [tuple(ours(x).tolist()) for _ in range(4)]

        self.assertEqual(masks(), masks())
        self.assertEqual(len(set(masks())), 4)
        y = ours(x)
        assert_close(torch.autograd.grad(y.sum(), x)[0], y)

    def test_errors(self):
        for message, function in {
            "aten.i0.default in a compiled graph": torch.i0,
            "aten.as_strided.default in a compiled graph": lambda x: x.as_strided((2,), (1,), 0) + 1,
            "index 3 is out of range": lambda x: x[x.long()],
        }.items():
            with self.subTest(message), self.assertRaisesRegex(RuntimeError, message):
                compiled(function)(torch.arange(4.0)[1:])
        with self.assertRaisesRegex(RuntimeError, "tensors on meta"):
            compiled(torch.sin)(torch.ones(1, device="meta"))
