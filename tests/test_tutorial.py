"""The commands of docs/tutorial.md, run by a shell on a small corpus."""

import gzip
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.helpers import micro, read_lines, rows

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
SMALL = micro({"train.max_updates": None, "train.update_tokens": 100}, preset=None)
# The model is a micro one, and the interruption comes after the first update, not after a minute.
STAND_INS = f"""
set -eo pipefail
h5nmt() {{
    local command=({shlex.quote(sys.executable)} -m transformer "$@")
    if [ "$1" = train ]; then command+=({shlex.join(SMALL)}); fi
    if [ "$BASH_SUBSHELL" = 0 ]; then "${{command[@]}}"; else exec "${{command[@]}}"; fi
}}
timeout() {{
    "${{@:2}}" &
    until grep -qs '"update"' run/metrics.jsonl; do kill -0 $!; sleep 0.01; done
    kill $!
    wait $! || [ $? = 143 ]
}}
"""


@pytest.mark.skipif(not shutil.which("curl"), reason="no curl")
def test_the_tutorial_leads_from_raw_files_to_a_served_model(text, tmp_path):
    published = tmp_path / "published"
    published.mkdir()
    for split, name in (("train", "train"), ("dev", "val"), ("test", "test_2016_flickr")):
        for path in text[split]:
            (published / f"{name}{path.suffix}.gz").write_bytes(gzip.compress(path.read_bytes()))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    script = "".join(re.findall(r"```bash\n(.*?)```", TUTORIAL.read_text("utf-8"), re.S))
    script = re.sub(r"https://\S+", published.as_uri(), script.replace("5000", str(port)))

    command = ["bash", "-c", f"{STAND_INS}{script}wait"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, text=True, process_group=0, **pipes) as shell:
        try:
            out, err = shell.communicate(timeout=400)
        finally:
            with suppress(ProcessLookupError):  # a failure must not leave the server behind
                os.killpg(shell.pid, signal.SIGKILL)

    assert shell.returncode == 0, err
    assert "stopping at update" in err and "resuming from update" in err
    assert len(rows(tmp_path / "run", "validation")) == 4
    assert len(read_lines(tmp_path / "test.out")) == len(read_lines(text["test"][0]))
    assert re.search(r"^BLEU \d", out, re.M)
    assert json.loads(out.splitlines()[-1])["translatedText"]
