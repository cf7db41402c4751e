"""What a data set holds, for `prepare`, `convert` and `inspect` to print."""

from collections import Counter
from pathlib import Path
from typing import Any

from ..dataset import DataSet, StoredCorpus
from .filters import DROPPED_FILE

_SPLIT_FACTS = ("examples", "tokens", "longest", "batches", "batch_tokens", "padding", "corpora")


def summarize(folder: Path) -> dict[str, Any]:
    """Describe the data set in a folder, in a form that JSON can hold."""
    with DataSet(folder) as data:
        meta = data.train.meta
        summary = {"kind": "data", "version": data.train.file.version}
        for key in ("vocabularies", "task", "target_lang", "dropped", "memory"):
            if key in meta:
                summary[key] = meta[key]
        summary["splits"] = {
            name: {fact: split.meta[fact] for fact in _SPLIT_FACTS}
            for name, split in data.splits.items()
        }
    return summary


def format_summary(summary: dict[str, Any], folder: Path) -> str:
    """Turn the summary of the data set in `folder` into a few lines for the user."""
    vocabularies = summary["vocabularies"]
    sizes = vocabularies["sizes"]
    counted_side = -1
    unit = "target tokens"
    target_kind = vocabularies["kinds"][vocabularies["sides"][-1]]
    if target_kind in ("labels", "numbers"):  # only the first side is text
        sizes = sizes[:1]
        counted_side = 0
        unit = "tokens"
    pieces = " + ".join(f"{size:,}" for size in sizes)
    lines = [
        _format_counts(summary, folder),
        f"vocabulary: {pieces} pieces ({vocabularies['kinds'][0]})",
    ]
    if "memory" in summary:
        lines.append(f"memory: {summary['memory']['entries']:,} entries")
    for name, split in summary["splits"].items():
        lines.append(
            f"{name}: {split['examples']:,} examples, {split['tokens'][counted_side]:,} {unit}, "
            f"{split['batches']:,} batches, {split['padding']:.1%} padding"
        )
        if name == "train":
            lines += _format_directions(split["corpora"])
    return "\n".join(lines)


def _format_directions(corpora: list[dict[str, Any]]) -> list[str]:
    """Count the training examples of each direction, if the corpora have languages."""
    examples: Counter[str] = Counter()
    for corpus in corpora:
        if corpus.get("languages"):
            examples[str(StoredCorpus.model_validate(corpus))] += corpus["examples"]
    return [f"  {direction}: {count:,} examples" for direction, count in examples.items()]


def _format_counts(summary: dict[str, Any], folder: Path) -> str:
    """Say how many training examples were kept, and why the others were not."""
    unit = "examples" if "task" in summary else "pairs"
    corpora = summary["splits"]["train"]["corpora"]
    if corpora[-1].get("monolingual"):
        unit = "pairs and lines"
    kept = sum(corpus["examples"] for corpus in corpora if not corpus.get("reversed"))
    dropped = summary["dropped"]
    line = f"{unit}: {kept:,} kept, {sum(dropped.values()):,} dropped"
    if not dropped:
        return line
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    return f"{line} ({reasons}; their line numbers are in {folder / DROPPED_FILE})"
