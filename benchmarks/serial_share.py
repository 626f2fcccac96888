"""Measures the serial fraction of a fit. Requires Linux's `perf`.

A fit on two threads is sampled. Time in which the worker thread is outside a task counts as serial,
so the result includes load imbalance.
"""

import argparse
import collections
import os
import re
import signal
import subprocess
import tempfile
import threading
import time

import tasks
from libraries import MODEL_FACTORIES, Setting

WAITING = re.compile(r"ThreadPool_(\d*_run_worker|wait|run)|sched_yield")
PERIOD_NS = 250_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="dense-4000000x28")
    parser.add_argument("--growth", choices=["leafwise", "depthwise"], default="leafwise")
    arguments = parser.parse_args()
    task = tasks.load(arguments.task)
    model = MODEL_FACTORIES["boostcore"](task, Setting(arguments.growth, 100, 63, 6, 2))
    with tempfile.NamedTemporaryFile() as file:
        record = ["record", "-q", "-e", "cpu-clock", "-c", str(PERIOD_NS), "-o", file.name]
        with subprocess.Popen(["perf", *record, "-p", str(os.getpid())]) as perf:
            time.sleep(1)
            start = time.perf_counter()
            model.fit(task.X_train, task.y_train)
            seconds = time.perf_counter() - start
            perf.send_signal(signal.SIGINT)
        script = ["perf", "script", "-i", file.name, "-F", "tid,time,ip,sym"]
        lines = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    samples = [line.split(maxsplit=3) for line in lines.splitlines()]
    is_in_task, serial = False, collections.Counter()
    for thread, _, address, symbol in samples:
        is_kernel = address.startswith("ffff")
        if int(thread) != threading.get_native_id():
            is_in_task = is_in_task if is_kernel else not WAITING.search(symbol)
        elif not (is_in_task or WAITING.search(symbol)):
            serial["the system" if is_kernel else symbol] += PERIOD_NS / 1e9
    work = 2 * seconds - serial.total()
    print(f"{seconds:.2f} s on two threads. Serial: {serial.total() / work:.2%} of the work.")
    for symbol, symbol_seconds in serial.most_common(12):
        print(f"{symbol_seconds / work:7.2%}  {symbol}")


if __name__ == "__main__":
    main()
