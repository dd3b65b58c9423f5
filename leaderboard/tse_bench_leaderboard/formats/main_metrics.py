"""Which metrics a table shows first when it is too narrow for all."""

from collections.abc import Iterable

from tse_bench.contracts.tables import Column

_MIN_METRIC_COUNT = 5


def select_main_metrics(columns: Iterable[Column]) -> list[str]:
    """Return the names of the `columns` that have a priority, in its order. Others follow to make up five."""
    priorities = {column.name: column.priority for column in columns}
    other_names = [name for name, priority in priorities.items() if priority is None]
    main_names = sorted(
        (name for name in priorities if name not in other_names), key=lambda name: priorities[name] or 0
    )
    return main_names + other_names[: max(0, _MIN_METRIC_COUNT - len(main_names))]
