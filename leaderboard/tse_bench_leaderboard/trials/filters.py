"""Conditions on a trial's id, tags or values, as `--where` takes them."""

import operator
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

import numpy as np

from tse_bench import InputError
from tse_bench.errors import build_unknown_name_error
from tse_bench.results.trials import TrialIndex, parse_tag_number
from tse_bench.statistics import Mask, Series

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_FILTER_PATTERN = re.compile(rf"\s*(.+?)\s*({'|'.join(_OPERATORS)})\s*(.*?)\s*", re.DOTALL)


class TrialFilter(NamedTuple):
    """A comparison such as `wer>50`, `condition=noisy` or `id=*1089*`."""

    name: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the condition that the user wrote as `text`."""
        if not (match := _FILTER_PATTERN.fullmatch(text)):
            raise InputError(
                f"'{text}' is not a condition. Write it like 'condition=noisy' or 'wer>50', "
                "in quotes, since the shell treats > and < as redirections."
            )
        return cls(*match.groups())

    @property
    def metric(self) -> str:
        """The name of the metric that it tests, if it tests one."""
        return self.name.removeprefix("metric:")

    def is_metric_filter(self, trials: TrialIndex, metrics: Mapping[str, object]) -> bool:
        """Whether `name` is one of `metrics`, as opposed to the id or a tag of `trials`."""
        is_tag = self.name in trials.tags or self.name.lower() in trials.tags
        if is_tag and self.name in metrics:
            raise InputError(f"'{self.name}' is both a tag and a metric. Write tag:{self.name} or metric:{self.name}.")
        if not (is_tag or self.name == "id" or self.name.startswith("tag:") or self.metric in metrics):
            raise build_unknown_name_error("tag or measured metric", self.metric, {"id", *trials.tags, *metrics})
        return self.metric in metrics

    def build_mask(self, trials: TrialIndex, values: Mapping[str, Series]) -> Mask:
        """Return which of `trials` meet the condition. `values` has one run's values, by metric."""
        if self.is_metric_filter(trials, values):
            metric_values = values[self.metric][0]
            return _OPERATORS[self.operator](metric_values, self._parse_number()) & ~np.isnan(metric_values)
        texts = trials.ids if self.name == "id" else trials.get_tag_values(self.name.removeprefix("tag:"))
        distinct_texts = set(texts)
        if self.operator in ("=", "==", "!="):
            matching_texts = {text for text in distinct_texts if self._is_match(text)}
            if not matching_texts and self.name == "id":
                raise InputError(
                    f"No trial's id matches '{self.value}'. Ids look like {texts[0]}, and * is a wildcard."
                )
            if not matching_texts:
                raise build_unknown_name_error(
                    f"trial whose {self.name} is", self.value, sorted(distinct_texts - {""})[:20]
                )
            matching_texts = distinct_texts - matching_texts if self.operator == "!=" else matching_texts
        else:
            numbers = {text: number for text in distinct_texts if (number := parse_tag_number(text)) is not None}
            if not numbers:
                raise InputError(f"'{self.name}' holds no numbers, so it takes only = and !=.")
            matching_texts = {
                text for text, number in numbers.items() if _OPERATORS[self.operator](number, self._parse_number())
            }
        return np.array([text in matching_texts for text in texts], bool)

    def _is_match(self, text: str) -> bool:
        return text == self.value or ("*" in self.value and fnmatchcase(text, self.value.replace("[", "[[]")))

    def _parse_number(self) -> float:
        if (number := parse_tag_number(self.value)) is None:
            raise InputError(f"In the condition on '{self.name}', '{self.value}' is not a number.")
        return number
