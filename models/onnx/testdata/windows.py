"""Records ONNX Runtime's answers for windows, resizing, padding and slices with random attributes. Usage: windows.py FOLDER [ROUNDS]"""

import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
from cases import save
from onnx import TensorProto, helper, numpy_helper

random.seed(0)
numbers = np.random.default_rng(0)


def real(*shape: int) -> np.ndarray:
    return numbers.normal(size=shape).astype(np.float32)


def some(count: int, low: int, high: int) -> list[int]:
    return [random.randint(low, high) for _ in range(count)]


def add(name: str, op: str, x: np.ndarray, *stored: Any, outputs: int = 1, **attributes: Any) -> None:
    names, results = [f"c{i}" if value is not None else "" for i, value in enumerate(stored)], [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], results, **attributes)],
        op,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)],
        [helper.make_empty_tensor_value_info(result) for result in results],
        [numpy_helper.from_array(np.asarray(value), key) for key, value in zip(names, stored, strict=True) if key],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19 if op == "AveragePool" else 18)], ir_version=10)
    save(Path(sys.argv[1], f"{op}_{name}.onnx"), model, [{"x": x}])


def windows(name: str) -> None:
    rank = random.randint(1, 3)
    x, kernel = real(2, 4, *some(rank, 5, 8)), some(rank, 1, 3)
    window: dict[str, Any] = {"kernel_shape": kernel, "strides": some(rank, 1, 3)}
    if random.random() < 0.3:
        window |= {"auto_pad": random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]), "strides": [random.randint(1, size) for size in kernel]}
    else:
        window |= {"pads": [random.randrange(size) for size in kernel * 2], "dilations": some(rank, 1, 2)}
    group, ceil = random.choice([1, 2, 4]), random.randint(0, 1)
    add(name, "Conv", x, real(4, 4 // group, *kernel), real(4), group=group, **window)
    extra = [random.randrange(stride) for stride in window["strides"]]
    add(name, "ConvTranspose", x, real(4, 2, *kernel), real(2 * group), group=group, output_padding=extra, **window)
    add(name, "MaxPool", x, outputs=random.randint(1, 2), ceil_mode=ceil, storage_order=random.randint(0, 1), **window)
    add(name, "AveragePool", x, ceil_mode=ceil, count_include_pad=random.randint(0, 1), **window)
    add(name, "LpPool", x, p=random.randint(1, 3), **window)


def movements(name: str) -> None:
    x, mode = real(1, 2, *some(2, 3, 9)), random.choice(["nearest", "linear", "cubic"])
    scales = np.array([1, 1, *random.choices([0.4, 0.5, 0.75, 1, 1.5, 2, 3], k=2)], np.float32)
    add(
        name,
        "Resize",
        x,
        *random.choice([(None, scales), (None, None, [1, 2, *some(2, 1, 14)])]),
        mode=mode,
        coordinate_transformation_mode=random.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
        nearest_mode=random.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        exclude_outside=int(mode == "cubic" and random.random() < 0.5),
        antialias=int(mode != "nearest" and random.random() < 0.3),
    )
    add(name, "Pad", x, [0, 0, *some(2, 0, 2), 0, 0, *some(2, 0, 2)], np.float32(3), mode=random.choice(["constant", "reflect", "edge"]))
    bounds = [*range(-10, 11), 2**63 - 1, -(2**63)]
    add(name, "Slice", x, random.choices(bounds, k=2), random.choices(bounds, k=2), [-1, 2], random.choices([-2, -1, 1, 3], k=2))


for number in range(int(sys.argv[2]) if len(sys.argv) > 2 else 30):
    windows(str(number))
    movements(str(number))
