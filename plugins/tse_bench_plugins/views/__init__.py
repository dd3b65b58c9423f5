"""Views: each chooses the part of the enrollment that an extractor receives."""

from tse_bench import RegisterView, hookimpl

from ..registration import wrap_register


@hookimpl
def register_views(register: RegisterView) -> None:
    register_builtin = wrap_register(register, __name__)
    for name in "early", "middle", "late":
        register_builtin(name, f"loudest_window:{name}", f"The loudest 2 s that start in the {name} third")
