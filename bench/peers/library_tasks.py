"""The tasks of bench/tasks, each in its model's own library.

Every tasks_*.py beside this file has TASKS, whose entries are given the folder of --data and return the call to time.
It imports its libraries inside those, since they count towards a task's memory. It may also have prepare(folder),
which writes its inputs, for: python bench/peers/library_tasks.py --prepare FOLDER
"""

import importlib
import sys
from pathlib import Path

import job_inputs
import prepare_jobs
import torch
import turns

if __name__ == "__main__":
    parts = [importlib.import_module(path.stem) for path in sorted(Path(__file__).parent.glob("tasks_*.py"))]
    if sys.argv[1:2] == ["--prepare"]:
        folder = Path(sys.argv[2])
        folder.mkdir(parents=True, exist_ok=True)
        prepare_jobs.sentences(folder / "sentences.txt")
        for part in parts:
            if hasattr(part, "prepare"):
                part.prepare(folder)
    else:
        torch.set_num_threads(turns.threads())
        job_inputs.run(__doc__, "its library", {name: task for part in parts for name, task in part.TASKS.items()})
