"""What a data set holds, for `prepare`, `convert` and `inspect` to print."""

from pathlib import Path
from typing import Any

from ...vocabulary.labels import LABEL_TASKS
from ..dataset import DataSet

_FACTS = ("examples", "tokens", "longest", "batches", "batch_tokens", "padding", "corpora")


def summarize(folder: Path) -> dict[str, Any]:
    with DataSet(folder) as data:
        return {
            "kind": "data",
            "version": data.train.file.version,
            "vocabularies": data.train.meta["vocabularies"],
            **({} if data.task == "generation" else {"task": data.task}),
            "target_lang": data.target_lang,
            "dropped": data.train.meta["dropped"],
            **({"memory": data.train.meta["memory"]} if "memory" in data.train.meta else {}),
            "splits": {
                name: {fact: split.meta[fact] for fact in _FACTS}
                for name, split in data.splits.items()
            },
        }


def format_summary(summary: dict[str, Any], folder: Path) -> str:
    dropped, vocabularies = summary["dropped"], summary["vocabularies"]
    pairs = f"{summary['splits']['train']['examples']:,} kept, {sum(dropped.values()):,} dropped"
    if dropped:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
        pairs += f" ({reasons}; their line numbers are in {folder / 'dropped.tsv'})"
    labels = summary.get("task") in LABEL_TASKS
    sizes = " + ".join(f"{size:,}" for size in vocabularies["sizes"][: 1 if labels else None])
    side, tokens = (0, "tokens") if labels else (-1, "target tokens")
    lines = [
        f"{'examples' if 'task' in summary else 'pairs'}: {pairs}",
        f"vocabulary: {sizes} pieces ({vocabularies['kinds'][0]})",
    ]
    if "memory" in summary:
        lines.append(f"memory: {summary['memory']['entries']:,} entries")
    lines += [
        f"{name}: {split['examples']:,} examples, {split['tokens'][side]:,} {tokens}, "
        f"{split['batches']:,} batches, {split['padding']:.1%} padding"
        for name, split in summary["splits"].items()
    ]
    return "\n".join(lines)
