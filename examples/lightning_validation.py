"""A Lightning module that logs the means of tse-bench's metrics over each validation epoch."""

import lightning
import numpy as np

import tse_bench


class ExtractionModule(lightning.LightningModule):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def validation_step(self, batch):
        mixture, enrollment, target, lengths = batch
        output = self.network(mixture, enrollment)
        values = tse_bench.measure(output, target=target, mixture=mixture, lengths=lengths, metrics=["si-sdri", "stoi"])
        for name, clip_values in values.items():
            defined_values = clip_values[~np.isnan(clip_values)]
            if len(defined_values):
                self.log(f"val/{name}", defined_values.mean(), batch_size=len(defined_values))

    def on_validation_end(self):
        tse_bench.release_judges()
