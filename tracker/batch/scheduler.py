"""Plans a batch: reserves output names, skips finished jobs, and records the jobs that finish."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asm.errors import InputError
from asm.files import resolve_input_path
from asm.outputs import check_outputs
from asm.provenance import compute_origin, get_origin, mark_reproducible
from tracker.batch.discovery import RENDER_SUFFIX, InputPath
from tracker.batch.job import JobEvent, JobResult, TrackingJob
from tracker.batch.manifest import JobManifest, JobRecord, compute_fingerprint
from tracker.batch.output_names import assign_output_names

type Executor = Callable[[Sequence[TrackingJob]], Generator[tuple[int, JobEvent]]]
"""Runs jobs, and yields each event with its job's index."""


@dataclass
class BatchItem:
    path: Path
    """The input, as the user named it."""
    name: str
    job: TrackingJob
    reservation: JobRecord
    result: JobResult | None = None
    is_skipped: bool = False


class BatchScheduler:
    def __init__(
        self,
        inputs: Sequence[InputPath],
        template: TrackingJob,
        suffix: str,
        settings: dict[str, Any],
        other_inputs: Iterable[Path] = (),
    ) -> None:
        """`template` has directories as its outputs. `settings` holds, as JSON, all that affects results."""
        self._template, self._suffix, self._settings = template, suffix, settings
        self._manifest = JobManifest(Path(template.output or ""))
        self.items = self._reserve_names(inputs)
        outputs = [path for item in self.items for path in item.job.output_paths]
        # Each job applies the rest of the overwrite policy, so that one edited result fails only that job.
        check_outputs(outputs, [*(item.path for item in inputs), *other_inputs], force=True)
        for item in self.items:
            if record := self._manifest.records.get(item.name):
                self._apply_record(item, record)

    @property
    def pending_items(self) -> list[BatchItem]:
        return [item for item in self.items if item.result is None]

    def run(self, executor: Executor) -> Generator[tuple[BatchItem, JobEvent]]:
        """Run the pending jobs, and yield each event with its item."""
        if not (pending := self.pending_items):
            return
        with closing(executor([item.job for item in pending])) as events:
            for index, event in events:
                if isinstance(event, JobResult):
                    self._record_result(pending[index], event)
                yield pending[index], event

    def _reserve_names(self, inputs: Sequence[InputPath]) -> list[BatchItem]:
        reservations = [
            JobRecord(resolve_input_path(item.path), compute_fingerprint(item.path)) for item in inputs
        ]
        while True:  # again whenever a concurrent run reserved one of the names first
            names = assign_output_names(
                inputs, self._manifest.get_name_assignments(inputs), self._is_available
            )
            items = [
                BatchItem(item.path, name, self._create_job(name, item), reservation)
                for item, name, reservation in zip(inputs, names, reservations, strict=True)
            ]
            readable_items = (item for item in items if item.reservation.source_fingerprint)
            if all([self._manifest.reserve_name(item.name, item.reservation) for item in readable_items]):  # noqa: C419
                return items

    def _is_available(self, name: str, item: InputPath) -> bool:
        """A name with no valid record is available unless it holds anything but this input's own result."""
        existing = [path for path in self._create_job(name, item).output_paths if path.exists()]
        if not existing:
            return name not in self._manifest.corrupt_names
        return all(get_origin(path) == compute_origin(item.path) for path in existing)

    def _create_job(self, name: str, item: InputPath) -> TrackingJob:
        template = self._template
        return replace(
            template,
            source=item.path.absolute(),
            output=Path(template.output or "", name + self._suffix).absolute(),
            render=template.render and Path(template.render, name + RENDER_SUFFIX).absolute(),
            is_batch_item=True,
        )

    def _apply_record(self, item: BatchItem, record: JobRecord) -> None:
        """Skip the job if its input, settings and outputs are as recorded."""
        paths = item.job.output_paths
        unchanged = [
            path
            for path in paths
            if (fingerprint := compute_fingerprint(path)) and fingerprint in record.output_fingerprints
        ]
        is_current = record.source_fingerprint == item.reservation.source_fingerprint and unchanged == paths
        if record.result and is_current and record.settings == self._settings and not item.job.force:
            item.result, item.is_skipped = record.result, True
            return
        # The record shows them to be unedited even if they have no mark: from 0.1.0, copied, or input moved.
        for path in unchanged:
            mark_reproducible(path, compute_origin(item.path))

    def _record_result(self, item: BatchItem, result: JobResult) -> None:
        if result.state == "unusable settings":
            raise InputError(result.warnings[0])
        item.result = result
        if result.state != "failed":
            fingerprints = [compute_fingerprint(path) for path in item.job.output_paths]
            record = replace(
                item.reservation, settings=self._settings, output_fingerprints=fingerprints, result=result
            )
            self._manifest.save_record(item.name, record)
