"""cdcs-plus against cdcs-5, on the same trials."""

import tempfile

from timing import TSE_BENCH, build_parser, print_ratio, time_command


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--split", default="dev")
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()
    for suite in "libri2mix-clean", "libri2mix-controlled":
        trials = ["--suite", suite, "--split", arguments.split, "--data", arguments.data, "--limit", arguments.trials]
        with tempfile.TemporaryDirectory() as directory:
            candidate, baseline = (
                time_command(
                    *TSE_BENCH,
                    "run",
                    "--system",
                    name,
                    *trials,
                    "--metric",
                    "si-sdr",
                    "--workspace",
                    f"{directory}/{name}",
                )
                for name in ("cdcs-plus", "cdcs-5")
            )
        print_ratio(suite, candidate, baseline)


if __name__ == "__main__":
    main()
