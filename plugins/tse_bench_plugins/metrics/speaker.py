"""Speaker identity metrics, from speaker embeddings."""

from tse_bench import JudgedTrial, Measurement

from ..dsp.similarity import compute_cosine


def _compute_similarity(trial: JudgedTrial, reference: str) -> float:
    return compute_cosine(trial.verdict("speaker"), trial.verdict("speaker", reference))


def _compute_talker_similarities(trial: JudgedTrial) -> tuple[float, float]:
    """Return the output's similarity to the target, and its maximum similarity to an interferer."""
    return _compute_similarity(trial, "target"), max(_compute_similarity(trial, name) for name in trial.interferers)


class SpeakerMargin:
    label, direction, digits, silence = "Margin", "higher", 3, -2.0
    column_priority = 12
    value_range = (-2.0, 2.0)
    needs = ("speaker:output", "speaker:target", "speaker:interferer")

    def measure(self, trial: JudgedTrial) -> Measurement:
        target, interferer = _compute_talker_similarities(trial)
        return Measurement(target - interferer, {"target": target, "interferer": interferer})


class AcousticSwitch:
    """Whether the output's voice is closer to an interferer's than to the target's."""

    label, unit, direction, binary, silence = "A-sw.", "%", "lower", True, 100.0
    column_priority = 7
    wrong_talker_threshold = 50
    needs = SpeakerMargin.needs

    def measure(self, trial: JudgedTrial) -> float:
        target, interferer = _compute_talker_similarities(trial)
        return 100 * (target < interferer)


class TargetSimilarity:
    label, direction, digits, silence = "Target sim.", "higher", 3, -1.0
    column_priority = None
    value_range = (-1.0, 1.0)
    needs = ("speaker:output", "speaker:target")

    def measure(self, trial: JudgedTrial) -> float:
        return _compute_similarity(trial, "target")


class EnrollmentSimilarity:
    label, direction, digits, silence = "Enrollment sim.", "higher", 3, -1.0
    column_priority = None
    value_range = (-1.0, 1.0)
    needs = ("speaker:output", "speaker:enrollment")

    def measure(self, trial: JudgedTrial) -> float:
        return _compute_similarity(trial, "enrollment")


class TalkerSimilarity:
    """The maximum similarity between the target and an interferer. It is independent of the output."""

    label, digits = "Talker sim.", 3
    column_priority = None
    value_range = (-1.0, 1.0)
    needs = ("speaker:target", "speaker:interferer")

    def measure(self, trial: JudgedTrial) -> float:
        target = trial.verdict("speaker", "target")
        return max(compute_cosine(target, trial.verdict("speaker", name)) for name in trial.interferers)
