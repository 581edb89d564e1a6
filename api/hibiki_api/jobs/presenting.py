"""Turns a job's record into the document that its app, or an operator, sees."""

import time

from hibiki_api import schemas
from hibiki_api.auth.keys import Caller
from hibiki_api.auth.signing import Signer
from hibiki_api.results.reading import ResultReader
from hibiki_common.formats import AUDIO_FORMATS, video_among
from hibiki_jobs.record import JobRecord, OutputRecord


class JobPresenter:
    def __init__(self, signer: Signer, results: ResultReader, link_seconds: int) -> None:
        self._signer = signer
        self._results = results
        self._link_seconds = link_seconds

    async def present(
        self, job: JobRecord, base_url: str, caller: Caller | None = None, *, brief: bool = False
    ) -> schemas.Job:
        """The job as `caller` may see it, who is by default its own app.

        `brief` leaves out a text so long that only storage has it.
        """
        fields = job.model_dump()
        fields["model"] = job.model or job.options.model
        fields["priority"] = job.options.priority
        fields["metadata"] = job.metadata or {}
        fields["input"] |= fields["options"] | {"size": job.input.bytes}
        if job.input.download_url:
            fields["queue_position"] = None
        if not (caller and caller.operator) or job.status == "queued":
            fields["worker"] = None
        redacted = fields["redacted"] = caller is not None and caller.app != job.app
        if redacted:
            # Either URL may hold a secret, also in its path.
            fields["webhook"] = fields["input"]["url"] = None
        elif job.webhook:
            fields["webhook"]["url"] = job.webhook_url

        url = f"{base_url}/v1/jobs/{job.id}"
        fields["urls"] = {"self": url, "events": f"{url}/events", "cancel": f"{url}/cancel"}
        if job.output:
            fields["input"]["duration"] = job.output.source_duration
            fields["output"]["files"] = [
                schemas.OutputFile(format=file.format, size=file.bytes) for file in job.output.files
            ]
            if redacted:
                fields["output"]["text"] = None
            else:
                fields["urls"] |= await self._links(job, job.output, url)
                if not brief:
                    fields["output"]["text"] = await self._results.text(job.output)
        return schemas.Job.model_validate(fields)

    async def _links(self, job: JobRecord, output: OutputRecord, url: str) -> dict[str, str]:
        # Rounding up keeps a link the same from one poll to the next, so players can cache it.
        step = max(self._link_seconds // 10, 1)
        expires = (int(time.time() + self._link_seconds) // step + 1) * step
        formats = [file.format for file in output.files]
        video = ["video"] if video_among(formats) else []
        links = {}
        for result in ("audio", "tokens", "codes", "transcript", *video):
            token = await self._signer.token(job.app, f"{job.id}/{result}", expires)
            links[result] = f"{url}/{result}?token={token}"
        for name in ("srt", "vtt", "paragraphs"):
            links[name] = f"{links['transcript']}&format={name}"
        for name in ("srt", "vtt"):
            links[f"source_{name}"] = f"{links[name]}&timeline=source"
        return links | {f: f"{links['audio']}&format={f}" for f in formats if f in AUDIO_FORMATS}
