"""Checks the models of a folder, and compares ONNX Runtime's answers with those beside each. It prints a line for each that fails.

A run without outputs must be refused.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors import safe_open


def check(path: Path) -> None:
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    runs: dict[str, dict[str, dict[str, np.ndarray]]] = {}
    with safe_open(path.with_suffix(".safetensors"), "numpy") as file:
        tolerance = float(file.metadata()["tolerance"])
        for key in list(file.keys()):
            run, side, name = key.split("/", 2)
            runs.setdefault(run, {"in": {}, "out": {}})[side][name] = file.get_tensor(key)
    for values in runs.values():
        shapes = {name: x.shape for name, x in values["in"].items()}
        try:
            results = session.run(list(values["out"]) or None, values["in"])
        except Exception as error:
            if values["out"]:
                raise ValueError(f"at {shapes}: {error}") from error
            continue
        if not values["out"]:
            raise ValueError(f"{shapes} is not refused")
        for (name, want), got in zip(values["out"].items(), results, strict=True):
            if want.dtype.kind == "f":
                slack = tolerance * np.abs(want[np.isfinite(want)].astype(np.float64)).max(initial=0.1)
                np.testing.assert_allclose(got, want, rtol=0, atol=slack, strict=True, err_msg=f"{name} at {shapes}")
            else:
                np.testing.assert_array_equal(got, want, strict=True, err_msg=f"{name} at {shapes}")


def main() -> None:
    onnxruntime.disable_telemetry_events()
    for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
        try:
            check(path)
        except Exception as error:  # noqa: BLE001 - ONNX Runtime's errors have no other base
            print(f"{path.stem}:", " ".join(str(error).split())[:600])


if __name__ == "__main__":
    main()
