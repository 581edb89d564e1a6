"""Turns a request into a queued job.

The audio's key is recorded before it is written, and the job is made only once the audio is
stored. Whatever dies in between, there is no job without audio and no audio that is never erased.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import BoundedSemaphore
from typing import BinaryIO, NamedTuple, cast

from anyio import Semaphore
from fastapi import UploadFile

from hibiki_api.http.problems import Problem
from hibiki_api.jobs.forms import JobFields
from hibiki_api.jobs.models import check_model
from hibiki_api.jobs.stored_file import StoredFile
from hibiki_api.storage import AsyncStorage
from hibiki_common.formats import video_among
from hibiki_common.languages import STANDARD_LANGUAGES
from hibiki_common.urls import file_name_in, without_secrets
from hibiki_infer.audio.limits import Limits
from hibiki_infer.audio.reader import look_through, probe
from hibiki_infer.publishing.video import video_format
from hibiki_jobs.addresses import AddressPolicy, AddressRefused
from hibiki_jobs.errors import ObjectMissing, StoreUnavailable, UploadNotFound
from hibiki_jobs.record import InputRecord, JobRecord, Options, Submission
from hibiki_jobs.store.jobs import Attachment, Idempotency, JobStore

# A larger file whose header gives no length is measured by its worker.
_CHEAP_TO_MEASURE_BYTES = 1024 * 1024
# One app's costly files must leave threads, memory and processors for the others.
_THREADS_AN_APP = 32
_PROBES_AN_APP = 4


@dataclass(frozen=True)
class JobRequest:
    """All that a caller asks for, apart from the audio."""

    app: str
    fields: JobFields
    base_url: str
    idempotency_key: str | None = None
    # What the caller's own form calls `source_lang`.
    language_field: str = "source_lang"

    @property
    def options(self) -> Options:
        return Options.model_validate(self.fields, from_attributes=True)

    def fingerprint(self, file: BinaryIO | None = None) -> str:
        """A digest of the fields and the audio, whatever the file is called."""
        fields = self.fields.model_dump(exclude={"file", "filename"}, exclude_defaults=True)
        if file is not None:
            file.seek(0)
            audio = hashlib.file_digest(cast("io.BufferedIOBase", file), "sha256")
            fields["file"] = audio.hexdigest()
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()

    def idempotency(self, file: BinaryIO | None = None) -> Idempotency | None:
        key = self.idempotency_key
        return Idempotency(key, self.fingerprint(file)) if key else None


class Accepted(NamedTuple):
    job: JobRecord
    # The request repeats an earlier one, whose job this is.
    repeated: bool


class Intake:
    """Checks a request and its audio, stores the audio, and queues the job."""

    def __init__(
        self,
        store: JobStore,
        storage: AsyncStorage,
        webhook_policy: AddressPolicy,
        download_policy: AddressPolicy,
    ) -> None:
        self._store = store
        self._run = storage.run
        self._threads: dict[str, Semaphore] = {}
        self._probes: dict[str, BoundedSemaphore] = {}
        self._storage = storage.blocking
        self._webhook_policy = webhook_policy
        self._download_policy = download_policy
        self._limits = Limits(store.settings.max_audio_seconds, store.settings.max_upload_bytes)

    async def accept_file(
        self, request: JobRequest, upload: UploadFile, *, attach: bool = False
    ) -> Accepted:
        """Makes a job of a file that came with the request.

        With `attach`, it joins an identical unfinished job, and lives only while someone waits.
        """
        fields = request.fields
        fields.filename = fields.filename or (upload.filename or "")[-255:] or None
        return await self._in_thread(request.app, self._accept_file, request, upload.file, attach)

    async def accept_upload(self, request: JobRequest, upload_id: str) -> Accepted:
        """Makes a job of a file that was sent to an upload's URL."""
        return await self._in_thread(request.app, self._accept_upload, request, upload_id)

    async def accept_url(self, request: JobRequest, url: str) -> Accepted:
        """Makes a job that waits for its recording to be downloaded."""
        return await self._in_thread(request.app, self._accept_url, request, url)

    async def accept_retry(self, job: JobRecord, idempotency_key: str | None) -> Accepted:
        """Makes a job like one that came to nothing, with a copy of its recording."""
        if job.output or not job.ended:
            raise Problem("not_retryable", f"The job is not failed or canceled, but {job.status}.")
        idempotency = Idempotency(idempotency_key, f"retry:{job.id}") if idempotency_key else None
        return await self._in_thread(job.app, self._accept_retry, job, idempotency)

    async def accept_download(
        self, job: JobRecord, file: BinaryIO, queue: Callable[[InputRecord], bool]
    ) -> None:
        """Checks and stores a job's downloaded recording. `queue` tells whether the job took it."""
        await self._in_thread(job.app, self._accept_download, job, file, queue)

    async def _in_thread[*Args, T](self, app: str, work: Callable[[*Args], T], *args: *Args) -> T:
        async with self._threads.setdefault(app, Semaphore(_THREADS_AN_APP)):
            return await self._run(work, *args)

    def _accept_file(self, request: JobRequest, file: BinaryIO, attach: bool) -> Accepted:
        self._check_fields(request)
        duration = self._probe(request.app, file, request.options)
        idempotency, attachment = request.idempotency(file), None
        if attach:
            attachment = Attachment(request.fingerprint(file), self._store.settings.lease_seconds)
        if earlier := self._earlier(request.app, idempotency):
            return earlier
        size = file.seek(0, io.SEEK_END)
        self._storage.check_room(size)
        with self._reserved_key() as key:
            self._storage.put(key, file)
            audio = InputRecord(key=key, bytes=size, duration=duration)
            return self._submit(request, audio, idempotency, attachment)

    def _accept_upload(self, request: JobRequest, upload_id: str) -> Accepted:
        self._check_fields(request)
        idempotency = request.idempotency()
        try:
            uploaded = self._store.ledger.upload_key(request.app, upload_id)
            self._storage.check_room(self._storage.size(uploaded))
            with self._reserved_key() as key:
                # The upload's URL can still write to it, so the job checks and uses a copy.
                self._storage.copy(uploaded, key)
                size = self._storage.size(key)
                stored = StoredFile.open(self._storage, key, size)
                duration = self._probe(request.app, stored, request.options)
                audio = InputRecord(key=key, bytes=size, duration=duration)
                return self._submit(request, audio, idempotency)
        except (UploadNotFound, ObjectMissing) as error:
            # The request that this one repeats may have used the upload, even a moment ago.
            if earlier := self._earlier(request.app, idempotency):
                return earlier
            if isinstance(error, ObjectMissing):
                raise Problem("upload_incomplete") from None
            raise

    def _accept_url(self, request: JobRequest, url: str) -> Accepted:
        self._check_fields(request)
        try:
            url = str(self._download_policy.check_url(url))
        except AddressRefused as error:
            raise Problem.in_field("url", str(error), "url_refused") from None
        request.fields.filename = request.fields.filename or file_name_in(url)
        with self._reserved_key() as key:
            audio = InputRecord(key=key, bytes=0, url=without_secrets(url), download_url=url)
            return self._submit(request, audio, request.idempotency())

    def _accept_retry(self, job: JobRecord, idempotency: Idempotency | None) -> Accepted:
        if earlier := self._earlier(job.app, idempotency):
            return earlier
        self._store.check_room(job.app)
        self._storage.check_room(job.input.bytes)
        with self._reserved_key() as key:
            # A recording that was never downloaded is fetched again.
            if job.input.download_url is None:
                try:
                    self._storage.copy(job.input.key, key)
                except ObjectMissing:
                    raise Problem("input_missing") from None
            submission = job.again(key)
            made = self._store.submit(submission, idempotency=idempotency)
        return Accepted(made, repeated=made.id != submission.id)

    def _accept_download(
        self, job: JobRecord, file: BinaryIO, queue: Callable[[InputRecord], bool]
    ) -> None:
        duration = self._probe(job.app, file, job.options)
        size = file.seek(0, io.SEEK_END)
        self._storage.check_room(size)
        with self._reserved_key() as key:
            self._storage.put(key, file)
            stored = {"key": key, "bytes": size, "duration": duration, "download_url": None}
            if not queue(job.input.model_copy(update=stored)):
                self._store.ledger.discard([key])

    def _check_fields(self, request: JobRequest) -> None:
        fields = request.fields
        if fields.webhook_url is not None:
            try:
                self._webhook_policy.check_url(fields.webhook_url)
            except AddressRefused as error:
                raise Problem.in_field("webhook_url", str(error), "webhook_refused") from None

        if fields.model is not None or fields.source_lang not in (None, *STANDARD_LANGUAGES):
            served = self._store.fleet.models()
            check_model(served, fields.model, fields.source_lang, request.language_field)

    def _probe(self, app: str, file: BinaryIO, options: Options) -> float | None:
        """Refuses a recording that cannot give what is asked, or guesses its seconds."""
        with self._probes.setdefault(app, BoundedSemaphore(_PROBES_AN_APP)):
            duration = probe(file, self._limits, options.track).duration
            if duration is None and file.seek(0, io.SEEK_END) <= _CHEAP_TO_MEASURE_BYTES:
                duration = look_through(file, self._limits, options.track).seconds
            if wanted := video_among(options.outputs):
                video_format(file, wanted, self._limits)
        # A header may say too little, so only a worker can tell that `start` is past the end.
        return duration and max(min(duration, options.end or duration) - (options.start or 0), 0)

    def _earlier(self, app: str, idempotency: Idempotency | None) -> Accepted | None:
        job = self._store.find_repeat(app, idempotency) if idempotency else None
        return Accepted(job, repeated=True) if job else None

    @contextmanager
    def _reserved_key(self) -> Iterator[str]:
        ledger = self._store.ledger
        key = ledger.reserve_input()
        try:
            yield key
        except Exception:
            # This only hurries the sweeper: the reservation would run out by itself.
            with suppress(StoreUnavailable):
                ledger.discard([key])
            raise

    def _submit(
        self,
        request: JobRequest,
        audio: InputRecord,
        idempotency: Idempotency | None,
        attachment: Attachment | None = None,
    ) -> Accepted:
        fields = request.fields
        submission = Submission(
            app=request.app,
            input=audio.model_copy(update={"filename": fields.filename}),
            options=request.options,
            metadata=fields.metadata or None,
            webhook_url=fields.webhook_url,
            base_url=request.base_url if fields.webhook_url else None,
        )
        job = self._store.submit(
            submission, idempotency=idempotency, attachment=attachment, upload_id=fields.upload_id
        )
        return Accepted(job, repeated=job.id != submission.id)
