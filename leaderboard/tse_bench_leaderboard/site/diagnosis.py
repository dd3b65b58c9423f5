"""The diagnosis as one static page, with each plot as a PDF file beside it."""

from collections.abc import Sequence
from pathlib import Path

from tse_bench.results.queries import Results

from ..diagnosis.axes import AXES, STRETCH_METRIC
from ..diagnosis.comparison import compare_diagnoses
from ..diagnosis.findings import Diagnosis
from ..diagnosis.plots import LOOK_AHEAD_AXIS, plot_axes, plot_overview
from ..diagnosis.tables import build_axis_table, build_comparison_table
from ..plotting import save_figure
from ..plotting.style import check_plot_replaceable
from .listening.cards import build_trial_cards
from .pages import Pages

PDF_DIRECTORY = "plots"


def write_page(results: Results, diagnoses: Sequence[Diagnosis], directory: Path) -> Path:
    """Write the report, replacing an earlier one, and return the path of its page.

    Args:
        results: The workspace that holds the runs. Imported runs have no audio to listen to.
        diagnoses: One for each system. They must be of the same trials.
        directory: The output directory.
    """
    pdf_paths = {
        name: directory / PDF_DIRECTORY / f"{name}.pdf"
        for name in ("overview", *(axis.name for axis in (*AXES, LOOK_AHEAD_AXIS)))
    }
    for path in pdf_paths.values():
        check_plot_replaceable(path)
    figures = list(plot_axes(diagnoses))
    with Pages(directory) as pages:
        systems = [
            {
                "diagnosis": diagnosis,
                "table": build_axis_table(diagnosis),
                "examples": [
                    (
                        finding,
                        build_trial_cards(
                            results, [diagnosis.run], finding.trials, pages.media, metrics=_get_card_metrics(diagnosis)
                        ),
                    )
                    for finding in diagnosis.costliest
                ],
            }
            for diagnosis in diagnoses
        ]
        page = pages.add_page(
            "index.html",
            "diagnosis.html",
            title=f"Diagnosis of {', '.join(diagnosis.run.label for diagnosis in diagnoses)}",
            run=diagnoses[0].run,
            systems=systems,
            comparisons=[build_comparison_table(comparison) for comparison in compare_diagnoses(diagnoses)],
            figures=[(axis, pages.media.add_plot(figure)) for axis, figure in figures],
            pdf_directory=PDF_DIRECTORY,
        )
    for path in pdf_paths.values():  # an earlier report may have had more axes
        path.unlink(missing_ok=True)
    for name, figure in *((axis.name, figure) for axis, figure in figures), ("overview", plot_overview(diagnoses)):
        save_figure(figure, pdf_paths[name])
    return page


def _get_card_metrics(diagnosis: Diagnosis) -> list[str]:
    return [*diagnosis.metric_names, STRETCH_METRIC, "suppression"]
