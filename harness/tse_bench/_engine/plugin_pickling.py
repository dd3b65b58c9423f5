"""Pickling plugins for Dask workers. The code of a main script or a notebook is pickled by value."""

import annotationlib
import io
from types import FunctionType

import cloudpickle

from ..errors import ClusterError


class _AnnotationPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        try:
            return super().reducer_override(value)
        except NameError:
            if not isinstance(value, FunctionType):
                raise
            value.__annotations__ = annotationlib.get_annotations(value, format=annotationlib.Format.STRING)
            return super().reducer_override(value)


def pickle_plugins(plugins: list[object]) -> bytes:
    """Pickle `plugins`, converting their functions' unresolvable annotations to strings.

    cloudpickle evaluates each function's annotations, which fails for a type imported only under `TYPE_CHECKING`.
    """
    buffer = io.BytesIO()
    try:
        _AnnotationPickler(buffer).dump(plugins)
    except Exception as error:
        raise ClusterError(f"A plugin object cannot be pickled for the workers: {error}. Pass it as a file.") from error
    return buffer.getvalue()
