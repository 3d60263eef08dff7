"""The entries of the table, a module for each family of ops."""

from . import (  # noqa: F401
    complex,
    counting,
    cpu,
    creation,
    fourier,
    gradients,
    grids,
    indexing,
    linalg,
    memory,
    network,
    optimizers,
    pointwise,
    reductions,
    sequences,
)
