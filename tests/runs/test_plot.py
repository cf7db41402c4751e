import json
import tracemalloc

import pytest
from matplotlib.figure import Figure

from tests.helpers import rows, write_lines


def test_a_long_run_is_drawn_as_means_in_bounded_memory(h5nmt, trained, tmp_path, monkeypatch):
    figures, row = [], rows(trained)[0]
    monkeypatch.setattr(Figure, "savefig", lambda f, path, **_: figures.append(f) or path.touch())

    def peak_bytes(updates):
        changes = ({"update": n, "loss": 2 * n, "seconds": n} for n in range(updates))
        write_lines(tmp_path / "metrics.jsonl", [json.dumps(row | each) for each in changes])
        tracemalloc.start()
        try:
            h5nmt("plot", tmp_path, "--out", tmp_path / "plot.png")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(100) + 3e6 > peak_bytes(8_001)
    short, long = (figure.axes[0].lines[0].get_xydata() for figure in figures)
    assert short.tolist() == [[n, 2 * n] for n in range(100)]
    assert (len(long), long[0, 0], long[-1, 0]) == (251, 15.5, 8_000)
    assert long[:, 1] == pytest.approx(2 * long[:, 0])
