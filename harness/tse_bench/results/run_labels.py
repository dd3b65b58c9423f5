"""Labels that distinguish rows with the same system name."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._database.runs import StoredRun
from .run_views import RunView

_WEIGHTS_DIGEST = re.compile("[0-9a-f]{32}")
_MAX_DIFFERENCES = 3  # in one label

type _Options = dict[tuple[str, ...], object]


def label_runs(runs: Sequence[StoredRun]) -> list[RunView]:
    """Return views of `runs`, labelled with what differs from their successors and their board's rows of that name."""
    views = [RunView.from_run(run) for run in runs]
    groups = defaultdict(list)
    for view in views:
        groups[view.board, view.system].append(view)
    return [replace(view, label_details=_find_details(view, groups[view.board, view.system])) for view in views]


def _find_details(view: RunView, group: Sequence[RunView]) -> tuple[str, ...]:
    details = [view.models] if view.models and any(other.models != view.models for other in group) else []
    peers: Sequence[StoredRun] = [other for other in group if other.models == view.models and other is not view]
    if not (peers := peers or view.successors[-1:]):
        return tuple(details)
    file_names = {digest: name for run in (view, *peers) for digest, name in run.provenance.get("files", {}).items()}
    options, peer_options = _flatten_options(view.recipe), [_flatten_options(peer.recipe) for peer in peers]
    differences = _describe_differences(options, peer_options, file_names)
    details += differences[:_MAX_DIFFERENCES]
    # Recipes can be equal after an export has removed directories.
    if len(differences) > _MAX_DIFFERENCES or options in peer_options or (view.successors and not differences):
        details.append(f"run {view.run[:6]}")
    return tuple(details)


def _describe_differences(
    options: _Options, peer_options: Sequence[_Options], file_names: Mapping[str, str]
) -> list[str]:
    """Return `option=value` for each of `options` that has another value in one of `peer_options`."""
    differences = []
    for path, value in options.items():
        if not (peer_values := [peer.get(path) for peer in peer_options if peer.get(path) != value]):
            continue
        if digests := _WEIGHTS_DIGEST.findall(str(value)):
            peer_digests = [set(_WEIGHTS_DIGEST.findall(str(peer_value))) for peer_value in peer_values]
            peer_names = {file_names.get(digest) for peer in peer_digests for digest in peer.difference(digests)}
            changed = [digest for digest in digests if any(digest not in peer for peer in peer_digests)] or digests
            value = " ".join(_format_file(digest, file_names.get(digest), peer_names) for digest in changed[:2])
        differences.append(f"{path[-1]}={value}")
    return list(dict.fromkeys(differences))


def _format_file(digest: str, name: str | None, peer_names: set[str | None]) -> str:
    """Return the file's `name`, with a prefix of its `digest` if `peer_names` has that name too."""
    if name is None:
        return digest[:8]
    return f"{name}@{digest[:6]}" if name in peer_names else name


def _flatten_options(value: object, path: tuple[str, ...] = ()) -> _Options:
    if not isinstance(value, dict):
        return {path: value}
    return {
        leaf_path: leaf
        for key, item in value.items()
        for leaf_path, leaf in _flatten_options(item, (*path, key)).items()
    }
