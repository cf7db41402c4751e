"""The server under concurrent clients, against `translate` on the same cores and text.

    python -m scripts.bench.speed.serving MODEL SOURCES [--rounds 3]
    python -m scripts.bench.speed.serving MODEL SOURCES --soak 10000

Each client sends one line at a time, on a connection that it keeps. Loading is not timed. In a
soak, one request in ten is malformed and one in ten is abandoned; memory is read from /proc.
"""

import argparse
import asyncio
import json
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scripts.bench.lib.common import H5NMT, Figures, alternate
from transformer import Translator
from transformer.corpus.parallel import collect, read_parallel
from transformer.log import WarningCounter

CLIENTS = 32
MALFORMED = [b"{", b'{"q": 1}', b"\xff\xfe", b"[]", b'{"q": "a", "source": "x", "target": "y"}']


def message(body: bytes) -> bytes:
    head = "POST /translate HTTP/1.1\r\nHost: h\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def asking(line: str) -> bytes:
    return message(json.dumps({"q": line, "source": "a", "target": "b"}).encode())


async def client(port: int, todo: Iterator[tuple[bytes, int | None]]) -> list[float]:
    """Each request comes with the status that it must get, or None if it is to be abandoned."""
    (reader, writer) = await asyncio.open_connection("127.0.0.1", port)
    seconds = []
    for request, status in todo:
        if status is None:
            _, other = await asyncio.open_connection("127.0.0.1", port)
            other.write(request)
            other.close()
            continue
        began = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        if int(head.split()[1]) != status:
            raise SystemExit(f"{request!r} got {body!r}")
        seconds.append(time.perf_counter() - began)
    writer.close()
    return seconds


def load(port: int, requests: list[tuple[bytes, int | None]]) -> Figures:
    async def everyone() -> list[list[float]]:
        todo = iter(requests)
        return await asyncio.gather(*(client(port, todo) for _ in range(CLIENTS)))

    began = time.perf_counter()
    median, worst = 1000 * np.percentile(np.concatenate(asyncio.run(everyone())), [50, 99])
    speed = len(requests) / (time.perf_counter() - began)
    return {"lines/s": speed, "median ms": round(median), "99th percentile ms": round(worst)}


def soak(args: argparse.Namespace, lines: list[str], port: int, pid: int) -> None:
    requests: list[tuple[bytes, int | None]] = []
    for number in range(args.soak):
        good = asking(lines[number % len(lines)])
        bad = message(MALFORMED[number // 10 % 5])
        abandoned = good[:-5] if number % 20 < 10 else good
        requests.append({3: (bad, 400), 7: (abandoned, None)}.get(number % 10, (good, 200)))
    for start in range(0, args.soak, 1000):
        load(port, requests[start : start + 1000])
        resident = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
        print(
            f"{start + 1000:,} requests, no wrong answer: {int(resident) / 1024:.0f} MiB",
            flush=True,
        )


def main(args: argparse.Namespace) -> None:
    (lines,) = collect(read_parallel([args.sources]))
    command = [*H5NMT, "serve", f"a:b={args.model}", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = int(next(m[1] for line in server.stderr if (m := re.search(r":(\d+)/$", line))))
            if args.soak:
                return soak(args, lines, port, server.pid)
            translator = Translator.load(args.model)

            def directly() -> Figures:
                began = time.perf_counter()
                translator.translate(lines, warnings=WarningCounter.silent())
                return {"lines/s": len(lines) / (time.perf_counter() - began)}

            requests: list[tuple[bytes, int | None]] = [(asking(line), 200) for line in lines]
            contenders = {"serve": lambda: load(port, requests), "translate": directly}
            alternate(contenders, args.rounds, "lines/s")
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sources")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--soak", type=int, metavar="REQUESTS")
    main(parser.parse_args())
