"""The mixture itself as the output: the baseline that every system should beat."""

from tse_bench import Audio


class Mixture:
    def extract(self, mixture: Audio, enrollment: Audio | None) -> Audio:
        return mixture
