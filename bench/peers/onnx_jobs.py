"""The embedding and image jobs of bench/jobs in ONNX Runtime."""

from pathlib import Path

import graph_jobs
import job_inputs
import onnxruntime
import turns


def load(file: Path) -> graph_jobs.Graph:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = turns.threads()
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    job_inputs.run(__doc__, f"ONNX Runtime {onnxruntime.__version__}", graph_jobs.jobs(load))
