"""Filling in catalogues with a translation function, so that every character is known."""

import re
import subprocess

from transformer.corpus.streams import TextFile
from transformer.log import WarningCounter
from transformer.translation.documents.base import Job


def shout(source):
    """Translate into capitals, and keep the codes."""
    kept = {index for start, stop, _ in source.codes for index in range(start, stop)}
    return re.sub("[a-z]", lambda m: m[0] if m.start() in kept else m[0].upper(), source.text)


def filled(module, folder, text, translate=shout, earlier=None, encoding="utf-8", languages=()):
    def opened(name, content):
        (folder / name).write_bytes(content.encode(encoding))
        return TextFile(str(folder / name), self_declared=True)

    with WarningCounter("in", "message") as warnings:
        job = Job(
            opened("in", text),
            lambda sources: [translate(source) for source in sources],
            warnings,
            *languages,
            earlier=earlier and opened("out", earlier),
        )
        return module.fill(job).text


def assert_msgfmt_accepts(catalogue):
    command = ["msgfmt", "--check", "--use-fuzzy", "--output-file=-", "-"]
    result = subprocess.run(command, input=catalogue.encode(), capture_output=True)
    complaints = [line for line in result.stderr.decode().splitlines() if "warning" not in line]
    lines = catalogue.split("\n")
    numbers = [int(number) for number in re.findall(r"<stdin>:(\d+)", "\n".join(complaints))]
    assert result.returncode == 0, (complaints, [lines[n - 3 : n + 2] for n in numbers[:5]])
