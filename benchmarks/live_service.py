"""What the service adds to a live session on loopback, and how long a takeover lasts.

    python -m benchmarks.live_service [--sessions 1 50]

The workers run the tests' echoing engine, which takes no time, so all that is timed is the way
through the API, Redis and the worker, there and back. Audio is sent in real time, 80 ms at once.
"""

import argparse
import asyncio
import base64
import json
import signal
import statistics
import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from websockets.asyncio.client import ClientConnection, connect

from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, to_pcm16
from tests.library.stand_in import say
from tests.live.service import PATH, LiveService
from tests.servers import HIBIKI, Process, free_port, wait_for

APPENDS = [
    json.dumps(
        {
            "type": "session.input_audio_buffer.append",
            "audio": base64.b64encode(to_pcm16(frame)).decode(),
        }
    )
    for frame in say(range(30), pause=5).reshape(-1, FRAME_SAMPLES)
]


async def speak(socket: ClientConnection, seconds: float, sent_at: list[float]) -> None:
    began = time.perf_counter()
    for number, event in enumerate(islice(cycle(APPENDS), int(seconds * FRAME_RATE))):
        await asyncio.sleep(began + number / FRAME_RATE - time.perf_counter())
        sent_at.append(time.perf_counter())
        await socket.send(event)
    await socket.send(json.dumps({"type": "session.close"}))


async def session(url: str, seconds: float, wait: float = 0) -> list[float]:
    """For each frame that was sent, the time until as many frames had come back.

    A piece's tail runs ahead of the speech. Frames that it answers beforehand are left out.
    """
    await asyncio.sleep(wait)
    sent_at, delays, frames_back = [], [], 0
    async with connect(url, compression=None, max_size=None, proxy=None) as socket:
        assert json.loads(await socket.recv())["type"] == "session.created"
        speaking = asyncio.create_task(speak(socket, seconds, sent_at))
        async for message in socket:
            if (event := json.loads(message))["type"] == "session.output_audio.delta":
                now, first = time.perf_counter(), frames_back
                frames_back += len(base64.b64decode(event["delta"])) // (2 * FRAME_SAMPLES)
                delays += [now - sent for sent in sent_at[first:frames_back]]
        await speaking
    return delays


async def sessions(url: str, count: int, seconds: float) -> list[float]:
    runs = (session(url, seconds, number / count / FRAME_RATE) for number in range(count))
    return [delay for delays in await asyncio.gather(*runs) for delay in delays]


async def longest_wait(url: str, service: LiveService, fault: signal.Signals) -> float:
    running = asyncio.create_task(session(url, 7))
    await asyncio.sleep(2)
    worker = await asyncio.to_thread(service.host)
    worker.send(fault)
    longest = max(await running)
    worker.kill()
    return longest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sessions", type=int, nargs="+", default=[1, 50])
    parser.add_argument("--seconds", type=float, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, closing(LiveService(Path(name))) as service:
        port, shared = free_port(), ("redis_url", "storage_url")
        env = {f"HIBIKI_{name.upper()}": service.settings[name] for name in shared}
        api = Process([HIBIKI, "api", "--port", port], service.folder / "api.log", env)
        try:
            service.start_workers(max_live_sessions=max(args.sessions))
            wait_for(lambda: "running on" in api.output)
            url = f"ws://127.0.0.1:{port}{PATH}"
            for count in args.sessions:
                delays = asyncio.run(sessions(url, count, args.seconds))
                cuts = [1000 * cut for cut in statistics.quantiles(delays, n=100)]
                print(f"{count} sessions: median {cuts[49]:.1f} ms, 99th {cuts[98]:.1f} ms")
            service.start_workers(3)
            for fault in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM):
                seconds = asyncio.run(longest_wait(url, service, fault))
                print(f"{fault.name} to its worker: the longest delay was {seconds:.2f} s")
        finally:
            api.kill()
            while service.workers:
                service.workers.pop().kill()


if __name__ == "__main__":
    main()
