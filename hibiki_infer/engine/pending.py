"""One piece, straight on the engine, for a caller that wants its translation only when whole."""

from collections.abc import Callable
from queue import SimpleQueue

from hibiki_infer.engine.messages import Block, Request, Sampling
from hibiki_infer.errors import EngineError
from hibiki_infer.frames import Samples


class Pending:
    def __init__(
        self, submit: Callable[[Request], None], samples: Samples, sampling: Sampling
    ) -> None:
        self._messages: SimpleQueue[Block | EngineError] = SimpleQueue()
        submit(Request(samples, sampling, self._messages.put))

    def blocks(self) -> list[Block]:
        """Waits for the last one."""
        blocks: list[Block] = []
        while not (blocks and blocks[-1].ending):
            if isinstance(message := self._messages.get(), EngineError):
                raise message
            blocks.append(message)
        return blocks
