"""A piece's source, and its translation, as safetensors files.

Audio stays float32, so that joining a stored piece gives the very same WAV. Whatever is not an
array is JSON, in the tensor `details`.
"""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors.numpy import load, save

from hibiki_infer.engine.messages import Block, Ending, Sampling
from hibiki_infer.pipeline.attempts import FinishedPiece, PieceOutcome
from hibiki_infer.pipeline.cutting import Piece, Span
from hibiki_infer.pipeline.elsewhere import PieceOrder

_ARRAYS = ("text_tokens", "codes", "audio")


class _OrderDetails(BaseModel):
    number: int
    span: Span
    sampling: Sampling
    most_tries: int


class _ResultDetails(BaseModel):
    ending: Ending | None
    outcome: PieceOutcome


def order_key(job_id: str, name: str, token: str) -> str:
    return f"pieces/{job_id}-{name}-{token}.source"


def result_key(job_id: str, name: str, token: str) -> str:
    return f"pieces/{job_id}-{name}-{token}.english"


def write_order(order: PieceOrder) -> bytes:
    details = _OrderDetails(
        number=order.number,
        span=order.piece.span,
        sampling=order.sampling,
        most_tries=order.most_tries,
    )
    return save({"samples": order.piece.samples, "details": _as_tensor(details)})


def read_order(file: bytes) -> PieceOrder:
    tensors = load(file)
    details = _OrderDetails.model_validate_json(tensors["details"].tobytes())
    piece = Piece(details.span, tensors["samples"])
    return PieceOrder(details.number, piece, details.sampling, details.most_tries)


def write_result(piece: FinishedPiece) -> bytes:
    arrays = {name: np.concatenate([getattr(b, name) for b in piece.blocks]) for name in _ARRAYS}
    details = _ResultDetails(ending=piece.blocks[-1].ending, outcome=piece.outcome)
    return save(arrays | {"details": _as_tensor(details)})


def read_result(file: bytes) -> FinishedPiece:
    tensors = load(file)
    details = _ResultDetails.model_validate_json(tensors["details"].tobytes())
    block = Block(tensors["text_tokens"], tensors["codes"], tensors["audio"], details.ending)
    return FinishedPiece([block], details.outcome)


def _as_tensor(details: BaseModel) -> NDArray[np.uint8]:
    return np.frombuffer(details.model_dump_json().encode(), np.uint8)
