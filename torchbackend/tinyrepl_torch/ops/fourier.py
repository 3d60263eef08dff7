"""The three Fourier transforms of which torch.fft and torch.stft are made."""

import math

from torch import Tensor

from .. import storage
from ..library import Array
from ..table import on_complex, on_tensors
from .complex import join, parts


def _along(method: str, re: Array, im: Array, axes: list[int]) -> tuple[Array, Array]:
    for axis in axes:
        re, im = getattr(re, method)(im, axis)
    return re, im


def _scaled(x: Array, shape: list[int], axes: list[int], normalization: int, inverse: bool) -> Tensor:
    """PyTorch divides by the count to the power of normalization / 2, and Go's inverses have divided by the count."""
    factor = math.prod(shape[axis] for axis in axes) ** (inverse - normalization / 2)
    return storage.wrap(x if factor == 1 else x.Mul(factor))


@on_tensors("_fft_r2c")
def real_to_complex(x: Tensor, axes: list[int], normalization: int, onesided: bool) -> Tensor:
    signal = storage.read(x)
    re, im = signal.RFFT(axes[-1]) if onesided else signal.FFT(None, axes[-1])
    return join(*(_scaled(part, signal.shape, axes, normalization, False) for part in _along("FFT", re, im, axes[:-1])))


@on_complex("_fft_c2c")
def complex_to_complex(x: Tensor, axes: list[int], normalization: int, forward: bool) -> Tensor:
    re, im = map(storage.read, parts(x))
    return join(*(_scaled(part, re.shape, axes, normalization, not forward) for part in _along("FFT" if forward else "IFFT", re, im, axes)))


@on_complex("_fft_c2r")
def complex_to_real(x: Tensor, axes: list[int], normalization: int, length: int) -> Tensor:
    re, im = map(storage.read, parts(x))
    re, im = _along("IFFT", re, im, axes[:-1])
    signal = re.IRFFT(im, axes[-1], length)
    return _scaled(signal, signal.shape, axes, normalization, True)
