"""Loss scaling for fp16. Unlike torch's `GradScaler`, it has a floor and cannot reach 0."""

from dataclasses import dataclass

from ...storage.hdf5 import Reader, Writer

# The loss is a sum over tokens, not a mean, so it needs a far smaller scale than is usual.
INITIAL, FLOOR, CEILING = 2.0**7, 2.0**-8, 2.0**16
GROWTH_UPDATES = 500


@dataclass
class LossScaler:
    enabled: bool
    value: float = INITIAL
    good_updates: int = 0

    @property
    def scale(self) -> float:
        return self.value if self.enabled else 1.0

    def succeeded(self) -> None:
        self.good_updates += self.enabled
        if self.good_updates >= GROWTH_UPDATES:
            self.value, self.good_updates = min(2 * self.value, CEILING), 0

    def back_off(self) -> bool:
        """Halve the scale after an overflow. False if the scale cannot be to blame."""
        if not self.enabled or self.value <= FLOOR:
            return False
        self.value, self.good_updates = self.value / 2, 0
        return True

    def save(self, file: Writer) -> None:
        file.meta["scaler"] = {"value": self.value, "good_updates": self.good_updates}

    def restore(self, file: Reader) -> None:
        saved = file.meta["scaler"]
        self.value, self.good_updates = saved["value"], saved["good_updates"]
