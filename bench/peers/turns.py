"""How a peer takes its turns. It prints what bench/workloads prints, and has the same flags."""

import argparse
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

Call = Callable[[], Any]
Build = Callable[[], Call]


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("names", nargs="*", default=["[^/]*"], metavar="REGEXP", help="the workloads to time")
    flags.add_argument("--seconds", type=float, default=2, help="timing budget a workload")
    flags.add_argument("--serve", action="store_true", help="print all the names, and then time each that is read")
    return flags


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("TINY_THREADS") or cores or 1)


def run(
    args: argparse.Namespace,
    title: str,
    workloads: dict[str, Build],
    wait: Call = lambda: None,
    digest: Callable[[Any], list[float]] = lambda _: [],
) -> None:
    """Times the workloads that are asked for. Those whose names have a slash also print a digest."""

    @cache
    def built(name: str) -> tuple[Call, list[float]]:
        call = workloads[name]()
        return call, digest(call()) if "/" in name else []

    def seconds(call: Call) -> float:
        start = time.perf_counter()
        call()
        wait()
        return time.perf_counter() - start

    if args.serve:
        print(f"{title}:", *workloads, flush=True)
    for expression in sys.stdin if args.serve else args.names:
        names = [name for name in workloads if re.fullmatch(expression.strip(), name)]
        if not names:
            sys.exit(f"no workload matches {expression!r}")
        for name in names:
            start = time.perf_counter()
            call, numbers = built(name)
            warm_up = time.perf_counter() - start + sum(seconds(call) for _ in range(3))
            times: list[float] = []
            deadline = time.perf_counter() + args.seconds
            while len(times) < 3 or time.perf_counter() < deadline:
                times.append(seconds(call))
            print(name, f"{statistics.median(times) * 1e3:.4f}", f"{warm_up:.2f}", *numbers, flush=True)
