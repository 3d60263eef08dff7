"""The only ops that are always computed on the CPU, with their arguments and results copied there and back."""

from ..table import TABLE, Entry, Way, named

FACTORISATIONS = "linalg_lu linalg_matrix_exp lu_unpack"
SPECIAL_FUNCTIONS = """
    erfc erfinv frexp gcd i0 igamma igammac nextafter special_erfcx special_i0e special_i1 special_i1e
    special_ndtri special_zeta.default"""
BY_VALUE = """
    _ctc_loss.Tensor _ctc_loss_backward.Tensor _embedding_bag _embedding_bag_backward _embedding_bag_forward_only
    _embedding_bag_per_sample_weights_backward histc mode"""
# PyTorch's decompositions of these give a lone sample's loss another shape than its kernels do.
MARGIN_LOSSES = """
    multi_margin_loss multi_margin_loss_backward multilabel_margin_loss_forward multilabel_margin_loss_backward"""

TABLE.update({op: Entry(Way.CPU, op) for op in named(FACTORISATIONS + SPECIAL_FUNCTIONS + BY_VALUE + MARGIN_LOSSES)})
