"""Reads a succeeded job's words from storage."""

from collections.abc import Callable

from anyio import CapacityLimiter, to_thread
from pydantic import BaseModel, TypeAdapter

from hibiki_api.results.cache import RenderCache
from hibiki_api.storage import AsyncStorage
from hibiki_common.tokens import TokensDocument
from hibiki_jobs.record import OutputRecord

# Parsing holds the interpreter's lock, so more threads would only starve the event loop.
_PARSING_THREADS = 2
_TOKENS = TypeAdapter(TokensDocument)


class _TextOnly(BaseModel):
    """The tokens file's text alone, which spares a poll the cost of building every word."""

    text: str


class ResultReader:
    def __init__(self, storage: AsyncStorage) -> None:
        self._storage = storage
        self._cache = RenderCache()
        self._parsing = CapacityLimiter(_PARSING_THREADS)

    async def tokens(self, output: OutputRecord) -> TokensDocument:
        return await self._parse(output, _TOKENS.validate_json)

    async def rendered[*Options](
        self,
        output: OutputRecord,
        render: Callable[[TokensDocument, *Options], bytes],
        *options: *Options,
    ) -> bytes:
        """What `render` makes of the tokens. Callers with the same arguments share one copy."""

        def parse(stored: bytes) -> bytes:
            return render(_TOKENS.validate_json(stored), *options)

        key = (output.tokens_key, render, options)
        return await self._cache.get(key, lambda: self._parse(output, parse))

    async def text(self, output: OutputRecord) -> str:
        if output.text is not None:
            return output.text
        text = await self._cache.get(output.tokens_key, lambda: self._parse(output, _text_of))
        return text.decode()

    async def _parse[T](self, output: OutputRecord, parse: Callable[[bytes], T]) -> T:
        stored = await self._storage.run(self._storage.blocking.read_all, output.tokens_key)
        return await to_thread.run_sync(parse, stored, limiter=self._parsing)


def _text_of(stored: bytes) -> bytes:
    return _TextOnly.model_validate_json(stored).text.encode()
