"""Running networks quickly on CPUs and GPUs, and choosing the device."""

from tse_bench import RegisterContext, RegisterDevice, hookimpl


@hookimpl
def register_devices(register: RegisterDevice) -> None:
    register("auto", f"{__name__}.devices:select_auto_device")
    register("cuda", f"{__name__}.devices:select_cuda_device")


@hookimpl
def register_contexts(register: RegisterContext) -> None:
    register(
        "global-state",
        f"{__name__}.isolation:isolate_global_state",
        summary="Isolates `measure` from torch's settings, the random states and the environment",
    )
