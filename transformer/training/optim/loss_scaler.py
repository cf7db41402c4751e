"""Loss scaling for fp16. Unlike torch's `GradScaler`, it has a floor and cannot reach 0."""

from dataclasses import dataclass

from ...storage.hdf5 import Reader, Writer

# The loss is a sum over tokens, not a mean, so it needs a far smaller scale than is usual.
INITIAL = 2.0**7
FLOOR = 2.0**-8
CEILING = 2.0**16
GROWTH_UPDATES = 500


@dataclass
class LossScaler:
    """Halves the scale at each overflow, and doubles it after `GROWTH_UPDATES` without one."""

    enabled: bool
    value: float = INITIAL
    good_updates: int = 0  # since the scale last changed

    @property
    def scale(self) -> float:
        """The factor by which the loss is multiplied before the backward pass."""
        return self.value if self.enabled else 1.0

    def succeeded(self) -> None:
        """Count an update that did not overflow."""
        if not self.enabled:
            return
        self.good_updates += 1
        if self.good_updates >= GROWTH_UPDATES:
            self.value = min(2 * self.value, CEILING)
            self.good_updates = 0

    def back_off(self) -> bool:
        """Halve the scale after an overflow. Return False if the scale cannot be to blame."""
        if not self.enabled or self.value <= FLOOR:
            return False
        self.value /= 2
        self.good_updates = 0
        return True

    def save(self, file: Writer) -> None:
        file.meta["scaler"] = {"value": self.value, "good_updates": self.good_updates}

    def restore(self, file: Reader) -> None:
        saved = file.meta["scaler"]
        self.value = saved["value"]
        self.good_updates = saved["good_updates"]
