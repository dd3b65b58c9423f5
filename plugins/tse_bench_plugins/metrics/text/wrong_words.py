"""The other talkers' words in the output."""

from collections.abc import Sequence

from tse_bench import JudgedTrial, Measurement

from .transcripts import LANGUAGE_VERSIONS, LANGUAGES_WITHOUT_SPACES, tokenise_paper

NGRAM_WORDS = 3
NGRAM_CHARACTERS = 6  # for languages that are written without spaces


class WrongWords:
    """An interferer's word counts, once, if it lies in an n-gram that the output has and the target lacks."""

    label, unit, direction, digits = "Wrong words", "%", "lower", 1
    column_priority = 14
    language_versions = LANGUAGE_VERSIONS
    value_range = (0.0, None)
    needs = ("recogniser:output", "recogniser:target", "recogniser:interferer")

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        words = {
            clip: tokenise_paper(trial.verdict("recogniser", clip) or "", trial.language)
            for clip in ("output", "target", *trial.interferers)
        }
        if not (target_word_count := len(words["target"])):
            return None
        ngram_size = NGRAM_CHARACTERS if trial.language in LANGUAGES_WITHOUT_SPACES else NGRAM_WORDS
        foreign_ngrams = set(_list_ngrams(words["output"], ngram_size)) - set(_list_ngrams(words["target"], ngram_size))
        wrong_word_count = 0
        for clip in trial.interferers:
            ngrams = _list_ngrams(words[clip], ngram_size)
            starts = [start for start, ngram in enumerate(ngrams) if ngram in foreign_ngrams]
            wrong_word_count += len({start + offset for start in starts for offset in range(ngram_size)})
        counts = {"wrong_words": wrong_word_count, "words": target_word_count}
        return Measurement(100 * wrong_word_count / target_word_count, counts, weight=target_word_count)


def _list_ngrams(words: Sequence[str], ngram_size: int) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + ngram_size]) for start in range(len(words) - ngram_size + 1)]
