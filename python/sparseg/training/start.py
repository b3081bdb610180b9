"""Adapts a model to other classes or features, and blends two models."""

from dataclasses import replace

import torch
from torch import nn

from sparseg.training.classes import Class
from sparseg.training.model_file import Model
from sparseg.training.network import Classifier
from sparseg.training.recipe import INTENSITY_FEATURES


def lacks_only_noise(model: Model, classes: list[Class]) -> bool:
    """Whether `classes` is the model's class list with noise added at the end."""
    *others, last = classes
    return last.is_noise and [c.name for c in others] == [c.name for c in model.classes]


def _old_index(entry: Class, old_classes: list[Class]) -> int | None:
    """Finds the old class that a class starts from: the one with its name, or else with its id."""
    for index, old in enumerate(old_classes):
        if old.name == entry.name:
            return index
    for index, old in enumerate(old_classes):
        if entry.id in old.ids and old.is_noise == entry.is_noise:
            return index
    return None


@torch.no_grad()
def with_classes(start: Model, classes: list[Class]) -> Model:
    """Gives the model these classes. Each starts from the matching old class, if there is one.

    The result shares its network with `start`, and that network is changed in place.
    """
    if [entry.name for entry in start.classes] != [entry.name for entry in classes]:
        old = start.network.classifier
        new = start.network.classifier = Classifier(old.kernel.shape[1], len(classes))
        for index, entry in enumerate(classes):
            if (source := _old_index(entry, start.classes)) is not None:
                # If several classes come from one old class, the class that has the old class's
                # name or main id starts as the most likely.
                parent = start.classes[source]
                handicap = 0 if entry.name == parent.name or entry.id == parent.id else 1.5
                new.kernel[..., index] = old.kernel[..., source]
                new.bias[index] = old.bias[source] - handicap
    return replace(start, classes=classes)


@torch.no_grad()
def with_intensity(start: Model, reads_intensity: bool) -> Model:
    """Adds or removes the intensity features, and changes the network in place.

    Added features get weights of zero, so they do not change the predictions at first.
    """
    old = start.recipe.features
    geometry = [feature for feature in old if feature not in INTENSITY_FEATURES]
    # The constant feature comes last, as in a new model, so that a new model can be the teacher.
    features = sorted(
        geometry + INTENSITY_FEATURES * reads_intensity, key=lambda feature: feature.source == "one"
    )
    stem = start.network.stem[0]
    assert isinstance(stem.kernel, nn.Parameter)
    columns = [
        stem.kernel[:, old.index(feature)] if feature in old else 0 * stem.kernel[:, 0]
        for feature in features
    ]
    stem.kernel = nn.Parameter(torch.stack(columns, 1))
    return replace(start, recipe=replace(start.recipe, features=features))


@torch.no_grad()
def blended(start: Model, tuned: Model, share: float) -> Model:
    """Interpolates the weights, with `share` of them from `tuned`, which is changed in place.

    The blend keeps much of what each model has learnt, and averages out some random error.
    """
    if lacks_only_noise(start, tuned.classes):
        # `start` has no noise class, so that class keeps the weights of `tuned`.
        start = with_classes(start, tuned.classes)
        start.network.classifier.kernel[..., -1] = tuned.network.classifier.kernel[..., -1]
        start.network.classifier.bias[-1] = tuned.network.classifier.bias[-1]
    ours, theirs = tuned.network.state_dict(), start.network.state_dict()
    if start.recipe.features != tuned.recipe.features or any(
        name not in theirs or theirs[name].shape != tensor.shape for name, tensor in ours.items()
    ):
        raise ValueError("the two models differ in shape; give a model and one trained from it")
    if not 0 <= share <= 1:
        raise ValueError(f"--share must be from 0 to 1, not {share}")
    for name, tensor in ours.items():
        if tensor.is_floating_point():
            tensor.lerp_(theirs[name], 1 - share)
    return tuned
