import tse_bench


class MyModel:
    def extract(self, mixture, enrollment):  # mono float32 NumPy arrays at 16 kHz
        return mixture


@tse_bench.hookimpl
def register_extractors(register):
    register("my-model", MyModel)  # a factory: nothing loads until it is used
