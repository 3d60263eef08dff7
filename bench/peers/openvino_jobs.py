"""The embedding and image jobs of bench/jobs in OpenVINO."""

from importlib.metadata import version
from pathlib import Path

import graph_jobs
import job_inputs
import openvino
import turns


def load(file: Path) -> graph_jobs.Graph:
    # Left to itself, it computes in bfloat16 on a processor that can.
    config = {"INFERENCE_NUM_THREADS": turns.threads(), "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(file, "CPU", config)
    return lambda inputs: model(inputs)[0]


if __name__ == "__main__":
    job_inputs.run(__doc__, f"OpenVINO {version('openvino')}", graph_jobs.jobs(load))
