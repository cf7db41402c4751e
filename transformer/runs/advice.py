"""What the validations of a finished run suggest for the next one."""

from .progress import Progress

MIN_VALIDATIONS = 3
OVERFITTING_RISE = 1.05  # of the dev loss, since its lowest
IMPROVING_FALL = 0.98  # of the dev loss, since the validation before the last


def advice(progress: Progress, length_setting: str, has_dropout: bool) -> str | None:
    """Say whether the run was too long or too short, if its dev loss shows either.

    Args:
        progress: The finished run's.
        length_setting: The key that decides how long it is, such as `train.max_epochs`.
        has_dropout: Whether `model.dropout` acts on its model.
    """
    losses = [(loss, update) for update, _, loss in progress.validations if loss is not None]
    if len(losses) < MIN_VALIDATIONS:
        return None
    lowest_loss, lowest_update = min(losses)
    previous_loss, _ = losses[-2]
    last_loss, last_update = losses[-1]
    last_is_best = progress.best_update == last_update
    if not last_is_best and last_loss > OVERFITTING_RISE * lowest_loss:
        remedies = f"more data, or a lower {length_setting}"
        if has_dropout:
            remedies = f"more data, a lower {length_setting}, or a higher model.dropout"
        return (
            f"the run overfits: the dev loss rose from {lowest_loss:.3f} at update "
            f"{lowest_update:,} to {last_loss:.3f}; try {remedies}"
        )
    if last_is_best and last_loss < IMPROVING_FALL * previous_loss:
        return (
            f"the run was still improving at its end, from a dev loss of {previous_loss:.3f} to "
            f"{last_loss:.3f}; try a higher {length_setting}"
        )
    return None


def no_gain_warning(progress: Progress, metric: str) -> str:
    """Explain that a fine-tuning run's best model is the one from update 0, and what to try."""
    first_loss = progress.validations[0].loss
    last_loss = progress.validations[-1].loss
    remedy = "try a lower optim.lr, or more data"
    if first_loss is not None and last_loss is not None and last_loss < IMPROVING_FALL * first_loss:
        remedy = (
            f"the dev loss did fall, from {first_loss:.3f} to {last_loss:.3f}, "
            "and validation.metric=loss would choose by that"
        )
    return (
        f"fine-tuning did not improve the dev {metric}, so best.h5 is the model that the run "
        f"started from, and last.h5 the tuned one; {remedy}"
    )
