"""Writes the cases that cases_test.go reads."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import save_file

Values = Mapping[str, Any]


def flat(name: str, value: Any) -> dict[str, np.ndarray]:
    """Gives a value the form that it has in Go."""
    if value is None:
        return {}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {name: np.array([list(row.values()) for row in value], np.float32)}
    if isinstance(value, list):
        return {key: array for i, item in enumerate(value) for key, array in flat(f"{name}.{i}", item).items()}
    array = np.array(value, order="C")
    if array.dtype.kind in "OUS":
        texts = np.array([text if isinstance(text, bytes) else text.encode() for text in array.flat], "S")
        array = texts.view(np.uint8).reshape(*array.shape, texts.itemsize)
    return {name: array}


def save_runs(path: Path, runs: Sequence[tuple[Values, Values]], tolerance: float = 1e-5) -> None:
    tensors: dict[str, np.ndarray] = {}
    for i, run in enumerate(runs):
        for side, values in zip(("in", "out"), run, strict=True):
            for name, value in values.items():
                tensors |= flat(f"{i}/{side}/{name}", value)
    save_file(tensors, path.with_suffix(".safetensors"), {"tolerance": str(tolerance)})


def session_of(path: Path) -> onnxruntime.InferenceSession:
    """Opens a model in ONNX Runtime, which is to compute each node as it is written."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def answers(path: Path, inputs: Sequence[Values]) -> list[tuple[Values, Values]]:
    session = session_of(path)
    names = [output.name for output in session.get_outputs()]
    return [(given, dict(zip(names, session.run(None, given), strict=True))) for given in inputs]


def record(path: Path, inputs: Sequence[Values], tolerance: float = 1e-5) -> None:
    """Saves ONNX Runtime's answers beside a model."""
    save_runs(path, answers(path, inputs), tolerance)


def save(path: Path, model: onnx.ModelProto, inputs: Sequence[Values], tolerance: float = 1e-5) -> None:
    onnx.save(model, path)
    record(path, inputs, tolerance)
