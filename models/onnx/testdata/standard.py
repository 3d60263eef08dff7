"""Turns the test models of the onnx package into cases. Usage: standard.py FOLDER"""

import re
import shutil
import sys
from pathlib import Path
from typing import Any

import onnx
from cases import save_runs
from onnx import numpy_helper

RANDOM = re.compile("bernoulli|random|training_dropout(?!_zero)")


def read(path: Path, kind: onnx.TypeProto) -> Any:
    data = path.read_bytes()
    if kind.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if kind.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


for source in sorted(Path(onnx.__file__).parent.glob("backend/test/data/*/*/model.onnx")):
    graph, name = onnx.load(source).graph, source.parent.name
    if RANDOM.search(name):
        continue
    stored = {t.name for t in graph.initializer}
    given, wanted = (
        {port.name: read(source.parent / f"test_data_set_0/{side}_{i}.pb", port.type) for i, port in enumerate(ports)}
        for side, ports in (("input", [port for port in graph.input if port.name not in stored]), ("output", list(graph.output)))
    )
    types = {port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]}
    if max(types) <= onnx.TensorProto.BFLOAT16 and not types & {onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128}:
        path = Path(sys.argv[1], f"{source.parent.parent.name}_{name}.onnx")
        shutil.copyfile(source, path)
        save_runs(path, [(given, wanted)])
