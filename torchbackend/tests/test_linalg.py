"""Linear algebra and CTC run on the device and in compiled graphs, and bad matrices get PyTorch's own answers."""

import unittest

import tinyrepl_torch
import torch
from torch.testing import assert_close


def with_gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    return y, torch.autograd.grad(y.sin().sum(), x)[0]


class TestLinalg(unittest.TestCase):
    def test_either_layout(self):
        torch.manual_seed(0)
        a = torch.randn(5, 5, dtype=torch.float64)
        functions = [
            torch.linalg.det,
            lambda x: torch.linalg.slogdet(x)[1],
            lambda x: torch.linalg.solve_ex(x, x.cos(), left=False)[0],
            lambda x: torch.linalg.cholesky_ex(x @ x.mT)[0],
        ]
        tinyrepl_torch.round_trips.clear()
        for function in functions:
            for view in lambda x: x, lambda x: x.mT:
                expected = with_gradient(function, view(a))
                assert_close(with_gradient(function, view(a.to("tiny"))), expected, check_device=False)
                torch.compiler.reset()
                assert_close(with_gradient(torch.compile(function, backend="tiny"), view(a)), expected)
        self.assertFalse(tinyrepl_torch.round_trips)

    def test_a_filter_by_fourier_transforms(self):
        def filtered(x):
            spectrum = torch.fft.rfft(x) * torch.fft.rfft(x.cos()).conj() / (2 + 1j)
            frames = torch.stft(torch.fft.irfft(spectrum, 51), 16, window=torch.ones(16, device=x.device), return_complex=True)
            return frames.abs() + frames.imag

        torch.manual_seed(0)
        x = torch.randn(3, 51, dtype=torch.float64)
        expected = with_gradient(filtered, x)
        tinyrepl_torch.round_trips.clear()
        assert_close(with_gradient(filtered, x.to("tiny")), expected, check_device=False)
        self.assertFalse(tinyrepl_torch.round_trips)

    def test_complex_views_and_extremes(self):
        def changed(z, change):
            change(z)
            return z

        for function in (
            lambda z: changed(z, lambda z: z.conj().add_(1j)),
            lambda z: changed(z, lambda z: z.conj().copy_(torch.tensor([2j, 1 + 1j]).conj())),
            lambda z: changed(z, lambda z: z.conj().imag.fill_(3)),
            lambda z: changed(z, lambda z: z.real.copy_(torch.tensor([2j, 1 + 1j]).conj().imag)),
            lambda z: changed(torch.zeros(2, dtype=z.dtype), lambda target: target.conj().copy_(z)),
            lambda z: z.conj().imag,
            lambda z: 1 - 1 / z.masked_fill(z.real > 50, 2j),
            lambda z: z.exp(),
            lambda z: z / z.real.exp(),
        ):
            z = torch.tensor([100, 1 - 2j])
            assert_close(function(z.to("tiny")).cpu(), function(z))

    def test_bad_matrices(self):
        a = torch.tensor([[[2.0, 0.0], [0.0, 1.0]], [[1.0, 2.0], [2.0, 4.0]]])
        for function in torch.linalg.cholesky_ex, torch.linalg.inv_ex, torch.linalg.lu_factor_ex:
            self.assertEqual(function(a.to("tiny"))[-1].tolist(), [0, 2])
        with self.assertRaisesRegex(torch.linalg.LinAlgError, "not positive-definite"):
            torch.linalg.cholesky(a.to("tiny"))
        with self.assertRaisesRegex(torch.linalg.LinAlgError, "singular"):
            torch.linalg.solve(a.to("tiny"), a.to("tiny"))
