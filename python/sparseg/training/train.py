"""The training loop, with checkpoints."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from sparseg.training.classes import standard_ids
from sparseg.training.loss import SegmentationLoss
from sparseg.training.mix import Mix
from sparseg.training.model_file import Model
from sparseg.training.optimizer import Optimizer
from sparseg.training.recipe import Recipe
from sparseg.training.sampler import Sampler
from sparseg.training.score import AS_IT_IS, Scorer
from sparseg.training.simulator.props import Props

# The clouds, and each point's target and instance.
Batch = tuple[list[Tensor], Tensor, Tensor]
CHECKPOINT_EVERY = 100
# A simulated scene is used a second time this many steps after its first use.
ECHO_STEPS = 32
COUNTED_SAMPLES = 240
STATISTICS_BATCHES = 100
VALIDATION_SCANS = 100


@dataclass(frozen=True)
class Schedule:
    steps: int
    sectors: int
    rate: float
    seed: int
    validate_every: int
    workers: int
    # Whether batch norm's statistics are frozen. In fine-tuning, statistics from a few places would
    # otherwise replace those learnt from many.
    keeps_statistics: bool = False

    def rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / 50)
        return self.rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


class Batches(torch.utils.data.Dataset[Batch]):
    """A batch depends only on the seed and the step, so a resumed run gets the same batches."""

    def __init__(self, sampler: Sampler, schedule: Schedule) -> None:
        self.sampler, self.schedule = sampler, schedule

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.schedule.seed, step])
        # Simulating takes as long as training, so each scene is used twice, with different
        # augmentation.
        first_use = step - ECHO_STEPS * (step // ECHO_STEPS % 2)
        scenes = np.random.default_rng([self.schedule.seed, first_use, 1])
        seeds = scenes.integers(1 << 62, size=self.schedule.sectors)
        scans = [self.sampler.sample(rng, int(seed)) for seed in seeds]
        targets = np.concatenate([scan.labels for scan in scans])
        # Instance ids are made unique across the batch. 0 still means no instance.
        instances = np.concatenate(
            [(scan.instances > 0) * (scan.instances + (n << 32)) for n, scan in enumerate(scans)]
        )
        clouds = [torch.from_numpy(scan.points) for scan in scans]
        return clouds, torch.from_numpy(targets), torch.from_numpy(instances)

    def load(self, steps: range) -> DataLoader[Batch]:
        return DataLoader(self, batch_size=None, sampler=steps, num_workers=self.schedule.workers)


class Trainer:
    def __init__(
        self,
        model: Model,
        mix: Mix,
        schedule: Schedule,
        device: str,
        props: Props,
        teacher: Model | None = None,
    ) -> None:
        if teacher is not None and _inputs_and_outputs(teacher) != _inputs_and_outputs(model):
            raise ValueError(
                "--teacher must have the same classes, features, voxel size and sensor height as "
                "the model that is trained"
            )
        self.teacher = None if teacher is None else teacher.network.to(device).eval()
        self.model, self.schedule, self.device = model, schedule, device
        self.optimizer = Optimizer(model.network.to(device))
        sampler = Sampler(mix.sources, model.classes, model.recipe.sensor_height, props)
        self.batches = Batches(sampler, schedule)
        self.scorers = [Scorer(model, entry, VALIDATION_SCANS) for entry in mix.validations]
        self.step = 0

    @cached_property
    def class_counts(self) -> Tensor:
        """The points of each class. Counting takes a minute, so checkpoints store the result."""
        samples = min(COUNTED_SAMPLES, 1 + self.schedule.steps * self.schedule.sectors // 10)
        return torch.from_numpy(self.batches.sampler.class_counts(samples)).to(self.device)

    @cached_property
    def loss(self) -> SegmentationLoss:
        membership = torch.from_numpy(self.batches.sampler.targets.membership()).to(self.device)
        return SegmentationLoss(membership, self.class_counts, standard_ids(self.model.classes))

    def run(self, checkpoint: Path, deadline: float = math.inf) -> bool:
        """Trains, and returns whether it finished. It pauses once `time.monotonic` > `deadline`."""
        steps = self.schedule.steps
        with tqdm(initial=self.step, total=steps, unit="step", mininterval=1) as progress:
            for batch in self.batches.load(range(self.step, steps)):
                loss = self._loss(batch)
                torch.autograd.backward(loss)
                self.optimizer.step(self.schedule.rate_at(self.step))
                self.step += 1
                progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                progress.update()
                is_out_of_time = time.monotonic() > deadline and self.step < steps
                if self.step % CHECKPOINT_EVERY == 0 or self.step == steps or is_out_of_time:
                    self._save(checkpoint)
                if is_out_of_time:
                    return False
                if self.step % self.schedule.validate_every == 0:
                    self._validate()
        if not self.schedule.keeps_statistics:
            self._recompute_statistics()
        return True

    def _validate(self) -> None:
        for scorer in self.scorers:
            tqdm.write(f"step {self.step}, {scorer.validation.name}: {scorer.score(AS_IT_IS)}")

    def _loss(self, batch: Batch) -> Tensor:
        clouds, targets, instances = batch
        voxels = self.model.recipe.quantize([cloud.to(self.device) for cloud in clouds])
        network = self.model.network.train(not self.schedule.keeps_statistics)
        logits = network(voxels.features, voxels.keys)
        with torch.no_grad():
            teacher_logits = (
                None if self.teacher is None else self.teacher(voxels.features, voxels.keys)
            )
        ranges = torch.cat(clouds)[:, :2].to(self.device).norm(dim=1)
        targets, instances = targets.to(self.device), instances.to(self.device)
        return self.loss(logits, voxels.voxel_of_point, targets, ranges, teacher_logits, instances)

    @torch.no_grad()
    def _recompute_statistics(self) -> None:
        """Averages batch norm's statistics over many batches, not only over the last few."""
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
            "class_counts": self.class_counts,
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
        if "class_counts" in state:
            self.class_counts = state["class_counts"]


def _inputs_and_outputs(model: Model) -> tuple[Recipe, list[str]]:
    return replace(model.recipe, beams=[]), [entry.name for entry in model.classes]
