"""Writes small graphs for what neither the standard's tests nor a quick export reach, with ONNX Runtime's answers. Usage: handmade.py FOLDER"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cases import Values, save
from onnx import helper, numpy_helper, parser

random = np.random.default_rng(0)
HEADER = '<ir_version: 10, opset_import: ["" : {}, "com.microsoft" : 1, "ai.onnx.ml" : 3, "local" : 1]>'


def real(*shape: int) -> np.ndarray:
    return random.normal(size=shape).astype(np.float32)


def whole(kind: type, *shape: int) -> np.ndarray:
    return random.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape).astype(kind)


def scale(*shape: int) -> np.ndarray:
    return random.uniform(0.01, 0.02, shape).astype(np.float32)


def add(name: str, outputs: str, body: str, runs: Sequence[Values], opset: int = 18, functions: str = "", **stored: Any) -> None:
    """All the sizes of the inputs are open. The outputs have their types, as in "float[] y"."""
    model = parser.parse_model(f"{HEADER.format(opset)} {name} () => ({outputs}) {{ {body} }} {functions}")
    for key, x in runs[0].items():
        model.graph.input.append(helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim))
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), key) for key, x in stored.items())
    save(Path(sys.argv[1], f"{name}.onnx"), model, runs)


def each(make: Callable[..., Values], *sizes: tuple[int, ...]) -> list[Values]:
    return [make(*size) for size in sizes]


def numbers(**named: float) -> dict[str, Any]:
    return {name: np.float32(x) for name, x in named.items()}


# A block as PyTorch's first exporter writes it, in which each pattern must be found.
add(
    "block",
    "float[] y",
    """mean = ReduceMean<axes = [-1]>(x)  centred = Sub(x, mean)  square = Pow(centred, two)  variance = ReduceMean<axes = [-1]>(square)
    safe = Add(variance, epsilon)  deviation = Sqrt(safe)  normal = Div(centred, deviation)  h = Mul(normal, gain)
    shape = Shape(x)  lead = Slice(shape, first, last)  split = Concat<axis = 0>(lead, heads)
    wide = MatMul(h, w)  biased = Add(bias, wide)  parts = Reshape(biased, split)
    q = Transpose<perm = [0, 2, 1, 3]>(parts)  k = Transpose<perm = [0, 2, 3, 1]>(parts)
    raw = MatMul(q, k)  scores = Div(raw, two)  masked = Add(scores, mask)  weights = Softmax<axis = 3>(masked)  mixed = MatMul(weights, q)
    turned = Transpose<perm = [0, 2, 1, 3]>(mixed)  a = Reshape(turned, shape)
    a1 = Div(a, root)  a2 = Erf(a1)  a3 = Add(a2, one)  a4 = Mul(a, a3)  b = Mul(a4, half)
    b1 = Pow(b, three)  b2 = Mul(b1, small)  b3 = Add(b, b2)  b4 = Mul(b3, slope)  b5 = Tanh(b4)  b6 = Add(b5, one)  b7 = Mul(b, half)  c = Mul(b7, b6)
    c1 = Sigmoid(c)  d = Mul(c, c1)
    d1 = Pow(d, two)  d2 = ReduceMean<axes = [-1]>(d1)  d3 = Add(d2, epsilon)  d4 = Sqrt(d3)  d5 = Div(one, d4)  y = Mul(d, d5)""",
    each(lambda batch, length: {"x": real(batch, length, 8), "mask": real(batch, 1, 1, length)}, (1, 3), (2, 5)),
    11,
    w=real(8, 8),
    bias=real(8),
    gain=real(8),
    first=[0],
    last=[2],
    heads=[2, 4],
    **numbers(one=1, two=2, three=3, half=0.5, root=2**0.5, epsilon=1e-5, small=0.044715, slope=(2 / np.pi) ** 0.5),
)
add(
    "nearly_patterns",
    "float[] across, float[] filled, float[] hidden, float[] weighted, float[] curve, float[] mixed",
    """k = Transpose<perm = [0, 2, 1]>(x)  raw = MatMul(x, k)
    p1 = Softmax<axis = 1>(raw)  across = MatMul(p1, x)
    s2 = Where(seen, raw, half)  p2 = Softmax(s2)  filled = MatMul(p2, x)
    s3 = Where(seen, lowest, raw)  p3 = Softmax(s3)  hidden = MatMul(p3, x)
    s4 = Mul(raw, raw)  p4 = Softmax(s4)  weighted = MatMul(p4, x)
    a1 = Div(x, two)  a2 = Erf(a1)  a3 = Add(a2, one)  a4 = Mul(x, a3)  curve = Mul(a4, half)
    mean = ReduceMean<axes = [1]>(x)  centred = Sub(x, mean)  square = Mul(centred, centred)  variance = ReduceMean<axes = [2]>(square)
    safe = Add(variance, half)  deviation = Sqrt(safe)  mixed = Div(centred, deviation)""",
    [{"x": real(2, 3, 4), "seen": np.tri(3, dtype=bool)}],
    13,
    **numbers(one=1, two=2, half=0.5, lowest=-3e38),
)
add(
    "sizes_from_data",
    "float[] y, int64[] places",
    """grown = Exp(x)  total = ReduceSum<keepdims = 0>(grown)  rounded = Ceil(total)  count = Cast<to = 7>(rounded)  steps = Range(zero, count, one)
    floats = Cast<to = 1>(steps)  waves = Sin(floats)  positive = Relu(waves)  places = NonZero(positive)  kept = Gather(waves, places)  y = Mul(kept, total)""",
    each(lambda n: {"x": real(n)}, (3,), (5,), (3,)),
    zero=0,
    one=1,
)
add(
    "shape_arithmetic",
    "float[] y, int64[] sizes, float[] ratio",
    """shape = Shape(x)  n = Size(x)  product = ReduceProd(shape)  same = Equal(product, n)  rest = Mod(shape, minus)  part = Div(shape, minus)
    pairs = Concat<axis = 0>(rest, part)  grid = Reshape(pairs, square)  flipped = Slice(grid, back, end, first, back)  turned = Transpose(flipped)
    flat = Reshape(turned, back)  sizes = Abs(flat)  padded = Pad(x, sizes)  chosen = Where(same, back, first)  y = Reshape(padded, chosen)
    real = Cast<to = 1>(shape)  root = Sqrt(real)  ratio = Reciprocal(root)""",
    each(lambda *shape: {"x": real(*shape)}, (4, 7), (5, 2)),
    minus=-3,
    square=[2, 2],
    back=[-1],
    end=[-(2**63) + 1],
    first=[0],
)
add(
    "loops",
    "float[] last, float[] all, float[] called",
    """last, all = Loop(limit, yes, x) <body = step (int64 i, bool on, float[] h) => (bool more, float[] next, float[] shown) {
        row = Gather(w, i)  sum = ReduceSum<keepdims = 0>(h)  up = Greater(sum, zero)
        next = If(up) <then_branch = a () => (float[] p) { p = Mul(h, row) }, else_branch = b () => (float[] q) { q = Sub(x, h) }>
        size = Abs(sum)  more = Less(size, three)  shown = Identity(next)
    }>
    once = local.Leak<alpha = 0.5>(x)  called = local.Twice(once, w)""",
    each(lambda limit: {"x": real(3), "limit": np.array(limit)}, (4,), (2,), (1,), (4,)),
    functions="""<domain: "local", opset_import: ["" : 18]> Leak <alpha: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }
    <domain: "local", opset_import: ["" : 18, "local" : 1]> Twice (a, c) => (b) { t = Mul(a, c)  b = local.Leak(t) }""",
    w=real(4, 3),
    yes=True,
    **numbers(zero=0, three=3),
)
# tf2onnx keeps channels last between its convolutions, pads unevenly, and computes sizes in int32.
add(
    "channels_last",
    "float[] y, float[] doubled",
    """first = Transpose<perm = [0, 3, 1, 2]>(x)  c = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(first, w)
    n = BatchNormalization<epsilon = 0.001>(c, gain, shift, shift, variance)  r = Clip(n, zero, six)
    p = MaxPool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(r)  a = AveragePool<kernel_shape = [3, 3], auto_pad = "SAME_UPPER", strides = [2, 2]>(p)
    last = Transpose<perm = [0, 2, 3, 1]>(a)  shape = Shape(last)  narrow = Cast<to = 6>(shape)  batch = Slice(narrow, start, stop, start)
    sizes = Concat<axis = 0>(batch, rest)  again = Cast<to = 7>(sizes)  y = Reshape(last, again)
    doubled = Resize<mode = "nearest", coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">(r, none, scales)""",
    each(lambda *shape: {"x": real(*shape, 3)}, (1, 8, 8), (2, 7, 10)),
    11,
    w=real(4, 3, 3, 3),
    gain=real(4),
    shift=real(4),
    variance=scale(4) * 100,
    start=[0],
    stop=[1],
    rest=np.array([-1], np.int32),
    none=np.array([], np.float32),
    scales=np.array([1, 1, 1.5, 2], np.float32),
    **numbers(zero=0, six=6),
)
add(
    "recurrent",
    "float[] y, float[] h, float[] c, float[] z, float[] g",
    """y, h, c = LSTM<hidden_size = 3, direction = "bidirectional", clip = 0.8>(x, w, r, b, lengths, "", "", p)
    z, g = GRU<hidden_size = 3, direction = "reverse", activations = ["HardSigmoid", "LeakyRelu"], activation_alpha = [0.3, 0.1], activation_beta = [0.4]>(x, gw, gr, gb, lengths)""",
    [{"x": real(5, 3, 2), "lengths": np.array([5, 2, 0], np.int32)}],
    w=real(2, 12, 2),
    r=real(2, 12, 3),
    b=real(2, 24),
    p=real(2, 9),
    gw=real(1, 9, 2),
    gr=real(1, 9, 3),
    gb=real(1, 18),
)
add(
    "quantised_recurrent",
    "float[] y",
    'y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 3, direction = "bidirectional">(x, w, r, b, "", "", "", "", ws, wz, rs, rz)',
    [{"x": real(4, 1, 2)}],
    w=whole(np.int8, 2, 2, 12) // 2,
    r=whole(np.int8, 2, 3, 12) // 2,
    b=real(2, 24),
    ws=scale(2),
    wz=np.zeros(2, np.int8),
    rs=scale(2, 12),
    rz=np.zeros((2, 12), np.int8),
)
add(
    "regions",
    "float[] mean, float[] peak",
    """mean = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5>(x, boxes, images)
    peak = RoiAlign<mode = "max", output_height = 2, output_width = 2>(x, boxes, images)""",
    [{"x": real(2, 2, 8, 9), "boxes": np.array([[0, 1, 15, 9], [2.5, 3, 4, 20], [-4, 2, 3, 3]], np.float32), "images": np.array([1, 0, 1])}],
)


def cache(batch: int, length: int, past: int, *lasts: int) -> Values:
    sizes = {"q": (batch, length, 64), "k": (batch, length, 32), "v": (batch, length, 32), "pk": (batch, 2, past, 16), "pv": (batch, 2, past, 16)}
    return {name: real(*shape) for name, shape in sizes.items()} | {"last": np.array(lasts, np.int32), "total": np.array(max(lasts) + 1, np.int32)}


add(
    "grouped_queries",
    "float[] y, float[] keys, float[] values, float[] near",
    """y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1>(q, k, v, pk, pv, last, total, cos, sin)
    qkv = Concat<axis = 2>(q, k, v)
    near, a, b = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, local_window_size = 2, softcap = 2.0>(qkv, "", "", pk, pv, last, total)""",
    each(cache, (1, 3, 0, 2), (2, 1, 3, 3, 1), (1, 2, 2, 3)),
    cos=real(6, 8),
    sin=real(6, 8),
)
add(
    "fused_attention",
    "float[] y, float[] present, float[] z, float[] keys, float[] turned, float[] quantised",
    """y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b, mask, past)
    pk = Gather(past, zero)  pv = Gather(past, one)
    z, keys, values = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, y, x, b, mask, "", pk, pv)
    turned = com.microsoft.RotaryEmbedding<interleaved = 1>(x, places, cos, sin)
    codes, step, middle = DynamicQuantizeLinear(x)
    quantised = com.microsoft.QAttention<num_heads = 2>(codes, qw, b, step, ws, lengths, middle)""",
    [{"x": real(2, 3, 8), "past": real(2, 2, 2, 2, 4), "mask": np.array([[1, 1, 1, 1, 1], [1, 0, 1, 1, 1]], np.int32), "lengths": np.array([3, 2], np.int32)}],
    w=real(8, 24),
    qw=whole(np.int8, 8, 24) // 2,
    ws=scale(),
    b=real(24),
    zero=0,
    one=1,
    places=[[0, 1, 2], [3, 1, 0]],
    cos=real(4, 2),
    sin=real(4, 2),
)
add(
    "fused_layers",
    "float[] e, int32[] lengths, float[] a, float[] sum, float[] y",
    """e, lengths = com.microsoft.EmbedLayerNormalization(ids, mask, words, words, words, g, b, mask)
    a = com.microsoft.SkipLayerNormalization<epsilon = 0.01>(e, e, g, b, b)
    c, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.01>(a, e, g)
    d = SimplifiedLayerNormalization(c, g)  f = com.microsoft.FastGelu(d, b)  h = com.microsoft.BiasGelu(f, b)  i = com.microsoft.QuickGelu(h)
    y = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(i, words)""",
    [{"ids": np.array([[4, 0, 2], [1, 1, 3]], np.int32), "mask": np.array([[1, 1, 1], [1, 1, 0]], np.int32)}],
    words=real(5, 4),
    g=real(4),
    b=real(4),
)
add(
    "quantised",
    "float[] dynamic, float[] packed, float[] plain, float[] rows, uint8[] sum, uint8[] joined, uint8[] product, uint8[] squashed, float[] convolved",
    """codes, step, middle = DynamicQuantizeLinear(x)  sums = MatMulInteger(codes, w, middle, wz)  floats = Cast<to = 1>(sums)  dynamic = Mul(floats, step)
    packed = com.microsoft.MatMulNBits<K = 20, N = 3, bits = 4, block_size = 16>(x, blocks, scales, zeros)
    plain = com.microsoft.MatMulNBits<K = 20, N = 3, bits = 4, block_size = 16>(x, blocks, scales)
    rows = com.microsoft.GatherBlockQuantized<block_size = 16, bits = 4>(table, picks, tableScales)
    sum = com.microsoft.QLinearAdd(codes, step, middle, codes, s, wz, step, middle)
    joined = com.microsoft.QLinearConcat<axis = 1>(step, middle, codes, step, middle, sum, s, wz)
    product = com.microsoft.QGemm(codes, step, middle, w, s, wz, bias, big, middle)
    squashed = com.microsoft.QLinearSigmoid(codes, step, middle, s, wz)
    signal = Unsqueeze(codes, first)  totals = ConvInteger<pads = [1, 1]>(signal, taps, middle, wz)  biased = Add(totals, lift)
    convolved = Cast<to = 1>(biased)""",
    [{"x": real(2, 20)}],
    w=whole(np.uint8, 20, 3),
    wz=np.uint8(120),
    s=scale(),
    big=scale() * 10,
    bias=np.array([100, -50, 3], np.int32),
    blocks=whole(np.uint8, 3, 2, 8),
    scales=scale(6),
    zeros=whole(np.uint8, 3),
    table=whole(np.uint8, 3, 16),
    tableScales=scale(3, 2),
    picks=[2, 0],
    lift=np.array([[7], [-90]], np.int32),
    taps=whole(np.uint8, 2, 2, 3),
    first=[0],
)
# The third key is NaN and hidden. In the doubles, the last query sees no key.
add(
    "filled_scores",
    "float[] least, float[] infinite, double[] doubles",
    """s = MatMul(q, k)  a = Where(seen, s, low)  aw = Softmax(a)  least = MatMul(aw, v)
    hidden = Not(seen)  b = Where(hidden, never, s)  bw = Softmax(b)  infinite = MatMul(bw, v)
    d = MatMul(x, x)  c = Where(rows, d, lowest)  cw = Softmax(c)  doubles = MatMul(cw, x)""",
    [
        {
            "q": real(2, 3, 4),
            "k": real(2, 4, 3) * np.array([1, 1, np.nan], np.float32),
            "v": real(2, 3, 5),
            "seen": np.array([True, True, False]),
            "x": random.normal(size=(3, 3)),
            "rows": np.tri(3, k=-1, dtype=bool).T,
        }
    ],
    low=np.finfo(np.float32).min,
    never=np.float32(-np.inf),
    lowest=np.finfo(np.float64).min,
)
add(
    "outside_cache",
    "float[] y",
    """y = Attention<is_causal = 1, q_num_heads = 2, kv_num_heads = 2>(q, k, k, "", "", "", lengths)""",
    each(lambda queries: {"q": real(2, queries, 8), "k": real(2, 6, 8), "lengths": np.array([4, 6])}, (1,), (3,)),
    24,
)
add(
    "empty_sequence",
    "float[] y, float[] h, float[] c",
    """y, h, c = LSTM<hidden_size = 2>(x, w, r, "", lengths, start, start)""",
    [{"x": real(3, 2, 2), "lengths": np.array([0, 2], np.int32), "start": real(1, 2, 2)}],
    w=real(1, 8, 2),
    r=real(1, 8, 2),
)
