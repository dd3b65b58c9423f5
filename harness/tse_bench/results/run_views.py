"""`RunView`: a stored run as a board or a comparison presents it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from .._database.runs import StoredRun

_SUITE_FIELDS = ("suite", "suite_name", "split", "suite_title", "suite_note", "expected")


@dataclass(frozen=True)
class RunView(StoredRun):
    """A run on one board. Its suite fields describe that board, and `metrics` includes inherited values."""

    source_suite_title: str | None = None
    """The title of the run's own suite, if the board has only a subset of its trials."""
    outdated_reason: str | None = None
    """Why the run no longer counts for its row."""
    successors: tuple[StoredRun, ...] = ()
    """Runs of the same name with other options that are later than every run of this row, oldest first."""
    label_details: tuple[str, ...] = ()
    """What distinguishes the row from others of its name."""

    @classmethod
    def from_run(cls, run: StoredRun) -> RunView:
        """Return a view of `run` on its own board, or `run` itself if it is a view."""
        return run if isinstance(run, RunView) else cls(**vars(run))

    @classmethod
    def from_subset(cls, run: StoredRun, board_run: StoredRun) -> RunView:
        """Return a view of `run` on the trials of `board_run`. The caller must check that it has all their outputs."""
        return replace(
            cls.from_run(run),
            **{name: getattr(board_run, name) for name in _SUITE_FIELDS},
            done=board_run.expected,
            failed=0,
            complete=True,
            metrics={name: replace(metric, from_larger_run=True) for name, metric in run.metrics.items()},
            source_suite_title=run.suite_title,
        )

    @property
    def label(self) -> str:
        """The system's name, with its `label_details`."""
        name = f"{self.system} [{', '.join(self.label_details)}]" if self.label_details else self.system
        return f"{name} (oracle)" if self.oracle else name

    @property
    def is_current(self) -> bool:
        """Whether the system's name alone stands for this run."""
        return not self.explain_replacement()

    def explain_replacement(self, unrelated_recipe_ids: Collection[str | None] = ()) -> str | None:
        """Return why the system's name alone does not stand for this run, or None if it does.

        Successors with one of the `unrelated_recipe_ids` are other systems, and are ignored.
        """
        successors = [run for run in self.successors if run.recipe_id not in unrelated_recipe_ids]
        if successors and not self.outdated_reason:
            return f"it has been run in a changed form since, with other options (run {successors[-1].run})"
        return self.outdated_reason
