"""The server of `asmtrack serve`: clients send images on /track, and each connection has its own tracker."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import cv2
import numpy as np
from websockets.asyncio.server import ServerConnection

from asm.errors import InputError
from asm.validation import require
from tracker.core.timestamps import MAX_FRAME_INTERVAL, TimestampValidator
from tracker.media.still import decode_frame
from tracker.server.app import Server, ServerOptions
from tracker.server.protocol import NeutralRequest, ResultEncoder, encode_error, parse_include, parse_request
lazy from tracker.tracker import Tracker

MAX_IMAGE_PIXELS = 4096 * 4096
MAX_IMAGE_BYTES = 2**24
MAX_PENDING_JOBS = 256
MAX_TIMESTAMP = 1e12


class TrackingServer(Server):
    """Calls `create_tracker` once at construction, and then on each connection's own thread."""

    def __init__(self, create_tracker: Callable[[], Tracker], **options: Unpack[ServerOptions]) -> None:
        self._create_tracker = create_tracker
        tracker = create_tracker()
        tracker.warm_up()
        for suffix in (".jpg", ".png"):  # the decoders' imports would otherwise stall every connection once
            decode_frame(cv2.imencode(suffix, np.zeros((16, 16), np.uint8))[1].tobytes(), 1, 0.0)
        limits = {"image_pixels": MAX_IMAGE_PIXELS, "image_bytes": MAX_IMAGE_BYTES}
        info = {"mode": "serve", "source": "", "mirrored": True, "limits": limits}
        super().__init__(tracker, {"/track": self._serve_track}, info, MAX_IMAGE_BYTES, **options)
        self.track_url = self.format_url("/track")

    async def _serve_track(self, connection: ServerConnection, include: frozenset[str]) -> None:
        await _Session(connection, self._create_tracker, self._encoder, include).run()


@dataclass(slots=True, eq=False)
class _ImageJob:
    content: bytes
    number: int
    timestamp: float
    is_arrival_time: bool
    include: frozenset[str]
    dropped_count: int = 0


type _Job = _ImageJob | Callable[[], bytes | None]


class _Session:
    """One connection. Its jobs run in order on its own thread, so a slow one delays no other connection.

    At most one image waits: a newer one replaces it, and its reply then has the key `dropped`.
    """

    def __init__(
        self,
        connection: ServerConnection,
        create_tracker: Callable[[], Tracker],
        encoder: ResultEncoder,
        include: frozenset[str],
    ) -> None:
        self._connection, self._create_tracker = connection, create_tracker
        self._encoder, self._include = encoder, include
        self._jobs: deque[_Job] = deque([self._initialize_tracker])
        self._job_event = asyncio.Event()
        self._pending_image: _ImageJob | None = None
        self._image_count = 0
        self._next_timestamp: float | None = None
        self._clock_offset: float | None = None
        self._timestamp_validator = TimestampValidator()

    async def run(self) -> None:
        tasks = asyncio.create_task(self._receive_messages()), asyncio.create_task(self._run_jobs())
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*finished)
        finally:
            for task in tasks:
                task.cancel()

    async def _receive_messages(self) -> None:
        async for message in self._connection:
            if isinstance(message, str):
                self._receive_text(message)
            else:
                self._receive_image(message)
            require(len(self._jobs) <= MAX_PENDING_JOBS, f"over {MAX_PENDING_JOBS} requests await a reply")

    def _receive_text(self, message: str) -> None:
        request: dict[str, Any] = {}
        try:
            request = parse_request(message)
            match request:
                case {"type": "set_neutral"}:
                    self._add_job(partial(self._set_neutral, NeutralRequest.from_request(request)))
                case {"type": "set_include"}:
                    self._include = parse_include(request.get("include"))
                case {"timestamp": value}:
                    require(
                        type(value) in (int, float) and math.fabs(value) < MAX_TIMESTAMP,
                        f"timestamp must be a number of seconds below {MAX_TIMESTAMP:g}, got {value!r:.40}",
                    )
                    self._next_timestamp = float(value)
                case _:
                    raise InputError("expected the key timestamp, or the type set_neutral or set_include")
        except InputError as error:
            self._add_job(partial(encode_error, error, request))

    def _receive_image(self, content: bytes) -> None:
        # Arrival times count from the first image, or continue from the last explicit timestamp.
        now, timestamp = time.perf_counter(), self._next_timestamp
        is_arrival_time = timestamp is None
        if timestamp is None and self._clock_offset is not None:
            timestamp = now + self._clock_offset
        else:
            timestamp = timestamp or 0.0
            self._clock_offset, self._next_timestamp = timestamp - now, None
        self._image_count += 1
        job = _ImageJob(content, self._image_count, timestamp, is_arrival_time, self._include)
        if self._pending_image:
            job.dropped_count = self._pending_image.dropped_count + 1
            self._jobs.remove(self._pending_image)
        self._pending_image = job
        self._add_job(job)

    def _add_job(self, job: _Job) -> None:
        self._jobs.append(job)
        self._job_event.set()

    async def _run_jobs(self) -> None:
        loop, executor = asyncio.get_running_loop(), ThreadPoolExecutor(1, "track")
        try:
            while True:
                while not self._jobs:
                    self._job_event.clear()
                    await self._job_event.wait()
                job = self._jobs.popleft()
                if isinstance(job, _ImageJob):
                    self._pending_image, job = None, partial(self._track_image, job)
                if reply := await loop.run_in_executor(executor, job):
                    await self._connection.send(reply, text=True)
        finally:
            executor.shutdown(wait=False)

    def _initialize_tracker(self) -> None:
        self._tracker = self._create_tracker()

    def _set_neutral(self, request: NeutralRequest) -> bytes | None:
        return request.apply_to(self._tracker)

    def _validate_timestamp(self, timestamp: float) -> None:
        try:
            self._timestamp_validator.validate_timestamp(timestamp)
        except InputError:  # its advice is for Python callers
            raise InputError(
                f"timestamp must be in seconds and increase by at most {MAX_FRAME_INTERVAL:g} per image, "
                f"got other steps in a row, the last to {timestamp:.12g}. Divide milliseconds by 1000. "
                "For a time-lapse or unrelated images, send no timestamp"
            ) from None

    def _track_image(self, job: _ImageJob) -> bytes:
        extra_keys = {"dropped": job.dropped_count} if job.dropped_count else {}
        try:
            frame = decode_frame(job.content, job.number, job.timestamp, MAX_IMAGE_PIXELS)
            if not job.is_arrival_time:  # images may arrive at any rate
                self._validate_timestamp(job.timestamp)
            result = self._tracker.analyze(self._tracker.observe(frame.gray, frame.timestamp))
        except InputError as error:
            return encode_error(error, {}, frame=job.number, **extra_keys)
        result.frame = job.number
        return self._encoder.encode(result, job.include, **extra_keys)
