"""Working out the settings of a run from its command.

What the user sets always wins. Below that, a new run has the choices of `auto`, then its parent's
settings, then the preset's. A fork has its origin's,
and a resumed run has whatever it began with.
"""

from pathlib import Path

from ..config import Config, GivenSettings, Inheritance, as_when_started
from ..config.gate import CAP_RATIO
from ..runs.folder import RunFolder
from .auto import fitted
from .fork import with_origin_settings
from .parent import with_parent_header
from .resume import newest_header


def settings_of_run(
    given: GivenSettings, data: Path, folder: RunFolder
) -> tuple[Config, Inheritance]:
    """Return the settings of the run in `folder`, and those of them that the user did not give."""
    header = newest_header(folder)
    if header:
        given, inheritance = as_when_started(given, header)
        if not given.has_preset(inheritance.preset):
            given = _with_gate_sizes(fitted(given, data))
    elif given.explicit.get("train.fork_from"):
        given = _with_gate_sizes(with_origin_settings(given))
        inheritance = Inheritance(given.preset, {})
    else:
        given = _with_gate_sizes(fitted(with_parent_header(given), data))
        inheritance = Inheritance(given.preset, {}, given.reasons)
    config = given.resolve()
    return config, inheritance.completed(given, config)


def _with_gate_sizes(given: GivenSettings) -> GivenSettings:
    """Turn the preset's fixed update size into the gate's reference, and raise the cap."""
    gate = given.resolve().gate
    is_sized = given.inherited.get("gate.reference_tokens")
    if not gate.enabled or gate.rule != "noise" or is_sized:
        return given
    tokens = int(given.inherited.get("train.update_tokens", Config().train.update_tokens))
    return given.inheriting(
        {"gate.reference_tokens": tokens, "train.update_tokens": CAP_RATIO * tokens}
    )
