"""The training loop, with checkpoints."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from training.augment import Sampler
from training.dataset import Dataset
from training.loss import class_weights, segmentation_loss
from training.model_file import Model
from training.optimizer import Optimizer
from training.score import CONDITIONS, score

Batch = tuple[list[Tensor], Tensor]
CHECKPOINT_EVERY = 100
STATISTICS_BATCHES = 60
VALIDATION_SCANS = 100


@dataclass(frozen=True)
class Schedule:
    steps: int
    sectors: int
    rate: float
    seed: int
    validate_every: int
    workers: int

    def rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / 50)
        return self.rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


class Batches(torch.utils.data.Dataset[Batch]):
    """A batch depends on the seed and its step alone, so a resumed run goes on exactly."""

    def __init__(self, sampler: Sampler, schedule: Schedule) -> None:
        self.sampler, self.schedule = sampler, schedule

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.schedule.seed, step])
        scans = [self.sampler.sample(rng) for _ in range(self.schedule.sectors)]
        classes = np.concatenate([scan.classes for scan in scans])
        return [torch.from_numpy(scan.points) for scan in scans], torch.from_numpy(classes)

    def load(self, steps: range) -> DataLoader[Batch]:
        return DataLoader(self, batch_size=None, sampler=steps, num_workers=self.schedule.workers)


class Trainer:
    def __init__(self, model: Model, data: Dataset, schedule: Schedule, device: str) -> None:
        self.model, self.schedule, self.device = model, schedule, device
        self.optimizer = Optimizer(model.network.to(device))
        sampler = Sampler(data, model.recipe.sensor_height)
        self.batches = Batches(sampler, schedule)
        self.weights = class_weights(torch.from_numpy(sampler.class_counts)).to(device)
        self.step = 0

    def run(self, validation: Dataset, checkpoint: Path) -> None:
        steps = self.schedule.steps
        with tqdm(initial=self.step, total=steps, unit="step", mininterval=1) as progress:
            for batch in self.batches.load(range(self.step, steps)):
                loss = self._loss(batch)
                torch.autograd.backward(loss)
                self.optimizer.step(self.schedule.rate_at(self.step))
                self.step += 1
                progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                progress.update()
                if self.step % CHECKPOINT_EVERY == 0 or self.step == steps:
                    self._save(checkpoint)
                if self.step % self.schedule.validate_every == 0:
                    result = score(self.model, validation, CONDITIONS[0], VALIDATION_SCANS)
                    tqdm.write(
                        f"step {self.step}: accuracy {result.accuracy:.1f}, mIoU {result.miou:.1f}"
                    )
        self._settle_statistics()

    def _loss(self, batch: Batch) -> Tensor:
        clouds, classes = batch
        voxels = self.model.recipe.quantize([cloud.to(self.device) for cloud in clouds])
        logits = self.model.network.train()(voxels.features, voxels.keys)
        classes = classes.to(self.device)
        return segmentation_loss(logits, voxels.voxel_of_point, classes, self.weights)

    @torch.no_grad()
    def _settle_statistics(self) -> None:
        """Batch norm's running statistics remember only a few sectors: average over many."""
        for norm in self.model.network.modules():
            if isinstance(norm, torch.nn.BatchNorm1d):
                norm.reset_running_stats()
                norm.momentum = None
        count = min(STATISTICS_BATCHES, self.schedule.steps)
        for batch in self.batches.load(range(self.step, self.step + count)):
            self._loss(batch)

    def _save(self, checkpoint: Path) -> None:
        state = {
            "step": self.step,
            "network": self.model.network.state_dict(),
            "adam": self.optimizer.adam.state_dict(),
            "momenta": self.optimizer.momenta,
        }
        partial = checkpoint.with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(checkpoint)

    def resume(self, checkpoint: Path) -> None:
        state = torch.load(checkpoint, map_location=self.device, weights_only=True)
        self.step = state["step"]
        self.model.network.load_state_dict(state["network"])
        self.optimizer.adam.load_state_dict(state["adam"])
        self.optimizer.momenta = state["momenta"]
