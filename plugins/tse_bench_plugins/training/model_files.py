"""The model set and panel files that training and calibration write. The user's edits are preserved."""

import os
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from tse_bench.utils.files import write_atomically
from tse_bench.utils.progress import Progress
from tse_bench.utils.text_files import read_text


def update_model_set(directory: Path, base: str, roles: Mapping[str, str], *, replace: bool = True) -> None:
    """Set `roles` in the directory's models.toml, and keep the rest of that file.

    A new file builds on the model set `base`. Unless `replace`, a role that the file already has is left as it is.
    """
    file = directory / "models.toml"
    if file.exists():
        document = tomlkit.parse(read_text(file))
    else:
        parent = Path(base, "models.toml") if Path(base, "models.toml").is_file() else Path(base)
        document = tomlkit.document()
        document["base"] = Path(os.path.relpath(parent, directory)).as_posix() if parent.suffix == ".toml" else base
    document.update({role: path for role, path in roles.items() if replace or role not in document})
    with write_atomically(file) as temporary_path:
        temporary_path.write_text(tomlkit.dumps(document), encoding="utf-8")


def create_panel_if_missing(directory: Path, base: str, judge: str, progress: Progress) -> None:
    """Write a panel.toml that extends `base` with the speaker judge in the subdirectory `judge`."""
    file, line = directory / "panel.toml", f'speaker = "{judge}"'
    if not file.exists():
        with write_atomically(file) as temporary_path:
            temporary_path.write_text(f'base = "{base}"\n{line}\n', encoding="utf-8")
    elif line.encode() not in file.read_bytes():
        progress.print_message(
            f"{file} is left as it is. To score with the new speaker judge, give it the line: {line}"
        )
