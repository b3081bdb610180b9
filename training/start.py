"""The model that a run starts from: fresh weights, or another model's."""

from dataclasses import replace

import torch
from torch import nn

from training.classes import IGNORED, Class, index_of_id
from training.model_file import Model
from training.network import Classifier
from training.recipe import INTENSITY_FEATURES


@torch.no_grad()
def with_classes(start: Model, classes: list[Class]) -> Model:
    """A class begins as the old one that had its id, if there is one."""
    if [entry.name for entry in start.classes] != [entry.name for entry in classes]:
        old = start.network.classifier
        new = start.network.classifier = Classifier(old.kernel.shape[1], len(classes))
        old_of_id = index_of_id([[entry.id, *entry.also] for entry in start.classes])
        for index, entry in enumerate(classes):
            if (source := old_of_id[entry.id]) != IGNORED:
                # Of those that share an old class, the one with its own id is the likeliest.
                handicap = 0 if entry.id == start.classes[source].id else 1.5
                new.kernel[..., index] = old.kernel[..., source]
                new.bias[index] = old.bias[source] - handicap
    return replace(start, classes=classes)


@torch.no_grad()
def with_intensity(start: Model, reads_intensity: bool) -> Model:
    """Features that are added get weights of zero, so the model starts out as it was."""
    old = start.recipe.features
    geometry = [feature for feature in old if feature not in INTENSITY_FEATURES]
    features = geometry + INTENSITY_FEATURES * reads_intensity
    stem = start.network.stem[0]
    assert isinstance(stem.kernel, nn.Parameter)
    columns = [
        stem.kernel[:, old.index(feature)] if feature in old else 0 * stem.kernel[:, 0]
        for feature in features
    ]
    stem.kernel = nn.Parameter(torch.stack(columns, 1))
    return replace(start, recipe=replace(start.recipe, features=features))
