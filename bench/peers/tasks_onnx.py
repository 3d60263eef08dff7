"""The tasks of bench/tasks/onnx.go in ONNX Runtime."""

from functools import partial
from pathlib import Path

import prepare_jobs
import turns


def job(name: str, data: Path) -> turns.Call:
    import graph_jobs
    import onnx_jobs
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return graph_jobs.jobs(onnx_jobs.load)[name](data)


def prepare(folder: Path) -> None:
    for name in ("minilm.onnx", "resnet50.onnx", "vit.onnx"):
        if not (folder / name).exists():
            prepare_jobs.write(folder, name)


TASKS = {f"onnx-{name}": partial(job, name) for name in ("queries", "corpus", "resnet50", "vit")}
