"""The hooks: all the ways to extend tse-bench. The built-in systems, suites and formats use the same ones.

A plugin is a module with one or more of these functions, each marked `@tse_bench.hookimpl`. This one is complete:

    class Passthrough:
        def extract(self, mixture, enrollment):
            return mixture

    @tse_bench.hookimpl
    def register_extractors(register):
        register("passthrough", Passthrough)

Each hook is called once, at start-up, to list what the plugin offers. It should load no model, or `--help` gets slow.
It registers a class or function, which the harness calls on first use. `contracts.registration` explains the arguments
of `register`. In the examples below, the last line goes inside the hook, and docs/glossary.md explains the terms.
"""

import pluggy

from .contracts.registration import (
    RegisterCommand,
    RegisterContext,
    RegisterDevice,
    RegisterDownloads,
    RegisterEnhancer,
    RegisterExtractor,
    RegisterFormat,
    RegisterGenerator,
    RegisterGrounding,
    RegisterJudge,
    RegisterMetric,
    RegisterSelector,
    RegisterSeparator,
    RegisterSet,
    RegisterSuite,
    RegisterSystem,
    RegisterTable,
    RegisterView,
)

hookspec = pluggy.HookspecMarker("tse_bench")
hookimpl = pluggy.HookimplMarker("tse_bench")


# The parts of a system. Their contracts are in `contracts.systems`.


@hookspec
def register_extractors(register: RegisterExtractor) -> None:
    """An extractor estimates what the enrolled speaker says in a mixture. `--system` takes its name, too.

    Its `extract` returns audio of the mixture's length. For speed it may have `extract_batch` or `extract_all`.

        class Quieter:
            def extract(self, mixture, enrollment):
                return mixture / 2

        register("quieter", Quieter)
    """


@hookspec
def register_separators(register: RegisterSeparator) -> None:
    """A separator splits a mixture into its talkers, without an enrollment.

    Its `separate` returns one waveform for each talker. In a recipe, a selector then selects the target. Named
    directly to `--system`, it is scored by the best permutation, and its row is marked as an oracle.

        class LowAndHigh:
            def separate(self, mixture):
                smooth = np.convolve(mixture, np.ones(8) / 8, "same")
                return [smooth, mixture - smooth]

        register("low-high", LowAndHigh, rate=8000)
    """


@hookspec
def register_enhancers(register: RegisterEnhancer) -> None:
    """An enhancer removes noise. A recipe puts it before or after its extractor: `enhancer_after = "gate"`.

    Its `enhance` returns audio that is aligned with its input, so that SI-SDR still applies.

        class Gate:
            def enhance(self, audio):
                return np.where(np.abs(audio) > 0.001, audio, 0)

        register("gate", Gate)
    """


@hookspec
def register_views(register: RegisterView) -> None:
    """A view selects the part of the enrollment that an extractor receives. Each view gives another candidate.

    Its `cut` returns the audio to use as the enrollment.

        class Opening:
            def cut(self, enrollment):
                return enrollment[: 2 * tse_bench.RATE]

        register("opening", Opening)
    """


@hookspec
def register_selectors(register: RegisterSelector) -> None:
    """A selector chooses among the candidates that a recipe's extractors, or its separator, have made.

    Its `score` returns one finite number for each candidate. The highest wins; ties go to the earlier one.

        class Loudest:
            def score(self, candidates, mixture, enrollment):
                return [candidate.std() for candidate in candidates]

        register("loudest", Loudest)
    """


@hookspec
def register_generators(register: RegisterGenerator) -> None:
    """A generator synthesises the target's speech anew from the evidence, which is the chosen candidate.

    Its `generate` returns audio. That is not aligned with the mixture, so metrics such as SI-SDR are left out.

        class Vocoded:
            def generate(self, mixture, enrollment, evidence, grounding):
                return tse_bench.Output(my_vocoder(evidence), rate=24000)

        register("vocoded", Vocoded)
    """


@hookspec
def register_groundings(register: RegisterGrounding) -> None:
    """A grounding keeps a generator's language model close to the evidence while it decodes speech tokens.

    Its `prepare` returns a guide for one utterance. At each step, the guide's `bias` is added to the model's logits.

        class FavourEvidence:
            def prepare(self, mixture, evidence, tokens, digits):
                vocabulary = np.arange(len(digits))
                return types.SimpleNamespace(bias=lambda step: 3.0 * (vocabulary == tokens[step]))

        register("favour-evidence", FavourEvidence)
    """


# Scoring. The contracts are in `contracts.scoring`.


@hookspec
def register_judges(register: RegisterJudge) -> None:
    """A judge is a model that metrics rely on: a speech recogniser, a speaker encoder or a quality predictor.

    Its `judge` returns a verdict for each clip, such as a transcript. With `cache=True`, no clip is judged twice.

        class Level:
            def judge(self, clips):
                return [20 * np.log10(clip.std()) for clip in clips]

        register("level", Level, version="1")
    """


@hookspec
def register_metrics(register: RegisterMetric) -> None:
    """A metric turns one trial into a number, and becomes a column of the tables.

    Its `measure` returns the number, or None where it is undefined. Its attributes say what it `needs`, and which
    `direction` is better; `MetricTraits` lists them all.

        class SquaredError:
            needs, direction, aligned = ("target",), "lower", True

            def measure(self, trial):
                return np.mean((tse_bench.fit_length(trial.output, len(trial.target)) - trial.target) ** 2)

        register("squared-error", SquaredError, version="1")
    """


# Data. The contracts are in `contracts.suites` and `contracts.downloads`.


@hookspec
def register_suites(register: RegisterSuite) -> None:
    """A suite is the list of trials that systems are scored on.

    Register a function that returns a `Suite`. It says where the audio is, and leaves the reading to the harness.

        def load_kitchen():
            trial = tse_bench.Trial(id="1", mixture=Path("mix.wav"), enrollment=Path("ann.wav"), text="Tea is ready")
            return tse_bench.Suite(name="kitchen", trials=[trial])

        register("kitchen", load_kitchen)
    """


@hookspec
def register_downloads(register: RegisterDownloads) -> None:
    """Downloads are the files that `tse-bench prepare` fetches for the suite or model set of the same name.

    Register a function that takes the split, which may be None, and returns `Download`s.

        def list_downloads(split):
            return [tse_bench.Download(url="https://example.org/ann.wav", sha256=None, place="kitchen/ann.wav")]

        register("kitchen", list_downloads)
    """


# Settings. Each is the path of a TOML file. Systems, model sets and panels may also be a dict of the same shape.


@hookspec
def register_systems(register: RegisterSystem) -> None:
    """A system is what a leaderboard's row stands for. Its recipe names its parts and their options.

    A recipe needs an extractor, candidates or a separator, or else a `base` system to start from.
    docs/your-system.md lists its keys.

        register("louder-of-two", {"selector": "loudest", "candidates": {"a": "quieter", "b": "mixture"}})
    """


@hookspec
def register_models(register: RegisterSet) -> None:
    """A model set gives weights to the parts of systems, so that `--models` swaps them all at once.

    It maps each role to a path or a Hugging Face id. A part asks for a role with the option `Weights("@role")`.

        register("my-models", {"extractor": "checkpoints/best", "selector": "checkpoints/speaker"})
    """


@hookspec
def register_panels(register: RegisterSet) -> None:
    """A panel gives judges to the metrics, so that `--judges` swaps them all at once.

    It maps each role that metrics need to a judge and its options. Results of two panels never share a ranking.

        register("my-panel", {"recogniser": {"use": "whisper", "weights": "openai/whisper-small.en"}})
    """


@hookspec
def register_tables(register: RegisterTable) -> None:
    """A frozen table holds expected results, which `tse-bench check NAME` compares the latest runs with.

    Register the path of a file that `tse-bench freeze` wrote.

        register("our-paper", Path(__file__).parent / "expected.toml")
    """


# The Python API.


@hookspec
def register_contexts(register: RegisterContext) -> None:
    """A context isolates `tse_bench.measure` from a library's global state in the calling program.

    Register a function that returns a context manager. Each call of `measure` loads and runs its parts inside it.

        register("float-errors", lambda: np.errstate(all="warn"))
    """


# The command line.


@hookspec
def register_devices(register: RegisterDevice) -> None:
    """A name for `--device`, such as `auto`, that is turned into an actual device when the first model loads.

    Register a function that returns that device. Parts whose factory has a parameter `device` are given it.

        register("last-gpu", lambda: f"cuda:{torch.cuda.device_count() - 1}")
    """


@hookspec
def register_formats(register: RegisterFormat) -> None:
    """A format is a way to print results, chosen by `--format` on every command that prints tables.

    Register a function that turns a `Report` into text.

        register("titles", lambda report: " / ".join(table.title for table in report.tables))
    """


@hookspec
def register_commands(register: RegisterCommand) -> None:
    """A command becomes `tse-bench NAME`.

    Register a click command. `tse_bench.cli.options` has the options that the built-in commands share.

        @click.command()
        def count_runs():
            print(len(tse_bench.Bench().results.runs()))

        register("count", count_runs)
    """
