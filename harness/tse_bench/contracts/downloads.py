"""What `prepare` fetches."""

from .options import Validated


class Download(Validated):
    """A file, or some contents of an archive, that `prepare` fetches unless it already exists."""

    url: str
    sha256: str | None
    """The checksum of the file at `url`. None if its authors publish none."""
    place: str
    """The destination: a path under `--data` for a suite, or under `~/.cache/tse-bench` for a model set."""
    members: tuple[str, ...] = ()
    """For a zip or tar archive: the names of the directories or files to extract, at any depth.

    A single one becomes `place`. Several go into the directory `place`.
    """
    needs: tuple[str, ...] = ()
    """The paths under `place` that must exist for the download to be skipped. By default, all the members."""
    terms: str = ""
    """Its owner and licence. `prepare` prints this first."""
