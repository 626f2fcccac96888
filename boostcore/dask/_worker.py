"""The task on each worker: the regular fit on the local shard, in a distributed context.

Rank 0 reports to the client through a Dask queue. Each event is the name of a `Driver` method
followed by its arguments.
"""

import contextlib
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from distributed import Queue, get_client, get_worker, secede
from distributed.protocol import pickle

from boostcore._boosting.booster_trainer import BoosterTrainer
from boostcore._boosting.evaluation import Progress
from boostcore._boosting.updaters import Round
from boostcore._data.dataset import Dataset
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.callbacks import ParsedCallbacks
from boostcore._estimators.data import DatasetArguments, TargetSpec, ValidatedData
from boostcore._estimators.gradient import GradientBooster
from boostcore._inputs.input_spec import InputSpec
from boostcore._runtime import communicator
from boostcore._runtime.threads import count_threads
from boostcore._runtime.warnings import capture_warnings
from boostcore.dask._partitions import Partition, PartitionInfo, annotate_errors
from boostcore.dask._shard import BinnedColumnStore, DatasetShard
from boostcore.dask._transport import DaskTransport, WorkerLostError

REPORTING_SECONDS = 0.2  # minimum interval between reports of new rounds
CALLBACK_CHANNEL = "callback_results"

Report = Callable[..., None]


@dataclass(frozen=True)
class FitJob:
    """Everything that a worker needs except its rows. User callbacks stay on the client."""

    estimator: GradientBooster
    seed: int
    request: FitArguments  # with the names of the arguments, but not their values
    hooks: ParsedCallbacks
    has_callbacks: bool
    input_spec: InputSpec
    target: TargetSpec


@dataclass(frozen=True)
class Attempt:
    job: FitJob
    infos: dict[str | None, list[list[PartitionInfo]]]  # by data set and rank
    restored_rounds: list[list[Round]]  # by round and booster
    seconds: float  # since the fit began


def run_worker(name: str, rank: int, addresses: Sequence[str]) -> None:
    secede()  # free a thread for the tasks that read the partitions
    transport = DaskTransport(get_worker(), name, rank, addresses)
    with contextlib.closing(transport), contextlib.closing(Queue(name, get_client())) as events:

        def report(*item: Any) -> None:
            events.put(pickle.dumps(item))

        try:
            report("mark_started", rank)
            attempt = pickle.loads(transport.mailbox.job)
            with (
                communicator.distributed_context(rank, len(addresses), transport),
                capture_warnings() as warnings,
            ):
                fitted = WorkerSession(
                    attempt, transport, (lambda *_: None) if rank else report
                ).fit()
            if not rank:
                report("finish", fitted, warnings)
        except WorkerLostError as error:
            report("fail", error)
        except Exception as error:
            picklable = _make_picklable(error)
            picklable.add_note(f"On the worker {addresses[rank]}:\n{traceback.format_exc()}")
            report("fail", picklable)


def _make_picklable(error: Exception) -> Exception:
    """Return a picklable copy of `error`, or a RuntimeError with its message."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


class WorkerSession:
    """One worker's state during an attempt. It also serves as the trainer's `CheckpointStore`."""

    def __init__(self, attempt: Attempt, transport: DaskTransport, report: Report) -> None:
        self._attempt, self._transport, self._report = attempt, transport, report
        self._started, self._n_scans = time.monotonic() - attempt.seconds, 0
        self._n_reported, self._reported_at = len(attempt.restored_rounds), -np.inf

    def fit(self) -> GradientBooster:
        job = self._attempt.job
        request, estimator = job.request, job.estimator
        train = self._create_shard(None, request.train)
        validation = {
            name: self._create_shard(name, rows) for name, rows in request.validation.items()
        }
        targets = [(validation[name].y, rows.y.name) for name, rows in request.validation.items()]
        data = ValidatedData(
            job.input_spec, job.target, train, validation, [(train.y, "y"), *targets]
        )
        run_options = replace(
            job.hooks.run_options,
            callbacks=[self._invoke_client_callbacks] if job.has_callbacks else [],
            checkpoint_store=self._attach_boosters,
            n_restored_rounds=len(self._attempt.restored_rounds),
            started=self._started,
        )
        return estimator._fit_validated(
            estimator._get_param_reader().with_overrides(random_state=job.seed),
            request,
            data,
            replace(job.hooks, run_options=run_options),
            None,
            count_threads(estimator._get_n_jobs(), get_worker().state.nthreads),
        )

    def _create_shard(self, name: str | None, arguments: DatasetArguments) -> Dataset:
        job, infos = self._attempt.job, self._attempt.infos[name][communicator.get_rank()]
        n_rows = sum(info.n_rows for info in infos)
        store = BinnedColumnStore(
            partial(self._scan, name), n_rows, job.input_spec.schema.n_features
        )
        datasets = {}
        for info, partition_labels in self._scan(name, None):
            info.check(partition_labels.checksum, arguments.X.name)
            with annotate_errors(info.partition_index, arguments.X.name):
                y = job.target.encode(partition_labels.y, arguments.y.name)
            datasets[info] = Dataset(
                None, None, y, partition_labels.weights, partition_labels.offsets
            )
        ordered = [datasets.pop(info) for info in infos]
        # A worker without rows gets the array shapes and dtypes from the others.
        empty = communicator.allreduce(
            [each.take(np.arange(0)) for each in ordered[:1]], lambda a, b: a or b
        )
        ordered = [*empty, *ordered]

        def concatenate_field(field: str, axis: int = 0) -> Any:
            arrays = [getattr(each, field) for each in ordered]
            return None if arrays[0] is None else np.concatenate(arrays, axis)

        y = np.asfortranarray(concatenate_field("y"))
        return DatasetShard(
            store, None, y, concatenate_field("weights"), concatenate_field("offsets", axis=1)
        )

    def _scan(
        self, name: str | None, reader: Callable[[Partition], Any] | None
    ) -> Iterator[tuple[PartitionInfo, Any]]:
        """Yield `reader`'s result for each local partition, or its `PartitionLabels` if None."""
        self._n_scans += 1
        self._report("scan", self._n_scans, name, reader)
        awaited = {
            info.partition_index: info
            for info in self._attempt.infos[name][communicator.get_rank()]
        }
        while awaited:
            partition_index, result = self._transport.collect(("scan", self._n_scans))
            if partition_index in awaited:  # Dask may run a task twice
                yield awaited.pop(partition_index), result

    def _invoke_client_callbacks(self, progress: Progress) -> bool:
        if communicator.get_rank():
            return False
        self._report("invoke_callbacks", progress)
        while True:
            n_rounds, should_stop = self._transport.collect(CALLBACK_CHANNEL)
            if n_rounds == progress.n_rounds:
                return bool(should_stop)

    def _attach_boosters(
        self, _train: Dataset, boosters: Sequence[BoosterTrainer]
    ) -> "WorkerSession":
        self._boosters = boosters
        return self

    def get_restored_round(self, index: int) -> Round | None:
        self._transport.check_cancelled()
        restored_rounds = self._attempt.restored_rounds
        round_index = len(self._boosters[index].rounds)
        return restored_rounds[round_index][index] if round_index < len(restored_rounds) else None

    def save_rounds(self, *, should_flush: bool = False) -> None:
        if not (should_flush or time.monotonic() - self._reported_at >= REPORTING_SECONDS):
            return
        # A failed round may have completed in only some boosters.
        new = list(zip(*(each.rounds[self._n_reported :] for each in self._boosters), strict=False))
        self._report("add_rounds", new, self._boosters[0].fit.config.n_rounds)
        self._n_reported, self._reported_at = self._n_reported + len(new), time.monotonic()
