"""Running a whole split a second time, against its first run."""

import tempfile

from timing import TSE_BENCH, build_parser, print_ratio, time_command


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        suite = [
            "--suite",
            "libri2mix-clean",
            "--split",
            arguments.split,
            "--data",
            arguments.data,
            "--workspace",
            directory,
        ]
        first, repeat_run = (
            time_command(*TSE_BENCH, "run", "--system", "mixture", "--metric", "si-sdr", *suite) for _ in range(2)
        )
        print_ratio("Repeating `run --system mixture --metric si-sdr`", repeat_run, first)


if __name__ == "__main__":
    main()
