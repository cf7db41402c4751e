"""What the dev loss of a finished run suggests for the next one."""

from .progress import Progress

FEWEST_VALIDATIONS = 3
RISE, FALL = 1.05, 0.98  # of the loss: since its lowest, and since the validation before the last


def advice(progress: Progress) -> str | None:
    losses = [(loss, update) for update, _, loss in progress.validations if loss is not None]
    if len(losses) < FEWEST_VALIDATIONS:
        return None
    (lowest, at), (last, end) = min(losses), losses[-1]
    is_best = progress.ranking()[0] == end
    if last > RISE * lowest and not is_best:
        return (
            f"the run overfits: the dev loss rose from {lowest:.3f} at update {at:,} to "
            f"{last:.3f}; try more data, fewer epochs, or a higher model.dropout"
        )
    if last < FALL * losses[-2][0] and is_best:
        return (
            f"the run was still improving at its end, from a dev loss of {losses[-2][0]:.3f} to "
            f"{last:.3f}; try a higher train.max_epochs"
        )
    return None
