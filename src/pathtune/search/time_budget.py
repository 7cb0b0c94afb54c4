"""Measures throughput and divides `time_limit_minutes` between the stages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pathtune.core.arrays import Splits
from pathtune.core.deadline import NO_DEADLINE, Deadline
from pathtune.inference.ood import MAX_REFERENCE_COUNT

if TYPE_CHECKING:
    from pathtune.networks.network import Network

# Reserved for saving the model, the report and the MLflow summary, as a multiple of the time that
# importing Keras takes on this machine.
FINALIZATION_FACTOR = 2.5
# Upper bounds, as fractions of the time that remains when each starts.
BACKBONE_FRACTION, LAYER_SEARCH_FRACTION, HEAD_SEARCH_FRACTION = 0.6, 0.25, 0.05
# The linear heads that compare blocks gain more than hidden layers, and may take longer.
BLOCK_SEARCH_FRACTION = 0.2
# A backbone that is too slow runs at a multiple of this size, which suits patches of 14 pixels.
INPUT_SIZE_STEP, MIN_INPUT_SIZE = 28, 56
# Each smaller size that is tried has about this fraction of the previous one's side.
INPUT_SIZE_RATIO = 0.67
# Step counts are estimated for this batch size. No smaller size is tried beyond this many steps.
NOMINAL_BATCH_SIZE, SUFFICIENT_STEP_COUNT = 32, 1500
# A downscaled backbone may exceed its share by this factor, as small maps compute less efficiently.
ESTIMATE_TOLERANCE = 1.25
# The layer search gets none of the time that this many steps of fine-tuning need.
RESERVED_FINETUNE_STEPS = 200
# The time of a training step on all genes, relative to a forward pass.
TRAINING_COST_RATIO = 4
# As many top genes are tuned as leave time for `MIN_FINETUNE_STEPS`, or for `MIN_FINETUNE_EPOCHS`
# if that is less. The layer search expects fine-tuning to get `FINETUNE_FRACTION` of its time.
MIN_FINETUNE_STEPS, MIN_FINETUNE_EPOCHS, FINETUNE_FRACTION = 100, 4, 0.7
# The features of the out-of-distribution reference may take this fraction of fine-tuning's time.
REFERENCE_FRACTION, MIN_REFERENCE_COUNT = 0.06, 200

# Loads a backbone by its name and input size.
type NetworkLoader = Callable[[str, int], Network]


@dataclass(frozen=True)
class LayerSearchPlan:
    max_adjustable_genes: int
    deadline: Deadline = NO_DEADLINE
    # An estimate for the first generation; later ones are predicted by their predecessor.
    generation_seconds: float = 0.0


@dataclass(frozen=True)
class HeadSearchPlan:
    # For the linear heads that compare blocks, and for the heads with hidden layers.
    blocks_deadline: Deadline
    hidden_deadline: Deadline


@dataclass(frozen=True)
class FinetunePlan:
    deadline: Deadline
    max_adjustable_genes: int
    # Of training images in the out-of-distribution reference.
    max_reference_count: int
    # An estimate, for `max_adjustable_genes`.
    step_count: float = math.inf


@dataclass(frozen=True)
class BackboneOption:
    name: str
    input_size: int
    network: Network
    # Of a forward pass. Zero without a time limit.
    image_seconds: float


class TimeBudget:
    """Without a finite `deadline`, nothing is measured and nothing is limited."""

    def __init__(self, deadline: Deadline = NO_DEADLINE) -> None:
        self.deadline = deadline

    def start(self, deadline: Deadline, keras_import_seconds: float) -> None:
        """`deadline` is that of the whole pipeline."""
        self.deadline, remaining = deadline, deadline.remaining_seconds
        self.deadline = self._create_deadline(
            remaining - FINALIZATION_FACTOR * keras_import_seconds
        )

    def measure_seconds_per_image(self, network: Network, images: np.ndarray) -> float:
        """Of a forward pass, after one batch that compiles it."""
        batch = np.asarray(images[: network.batch_size])
        network.infer(network.pretrained, batch, 0, network.end)
        started_at = self.deadline.clock()
        network.infer(network.pretrained, batch, 0, network.end)
        return (self.deadline.clock() - started_at) / len(batch)

    def plan_backbones(
        self, load_network: NetworkLoader, data: Splits, test_count: int, can_downscale: bool
    ) -> BackbonePlanner:
        return BackbonePlanner(self, load_network, data, test_count, can_downscale)

    def plan_layer_search(
        self, network: Network, data: Splits, batch_size: int, bout_steps: int, judged_count: int
    ) -> LayerSearchPlan:
        """`judged_count` validation images score each bout."""
        gene_count = len(network.genes)
        if not self.deadline.is_finite:
            return LayerSearchPlan(gene_count)
        image_seconds = self.measure_seconds_per_image(network, data.train.inputs)
        remaining = self.deadline.remaining_seconds
        max_genes = _count_affordable_genes(
            network, data, batch_size, FINETUNE_FRACTION * remaining / image_seconds
        )
        step_seconds = batch_size * image_seconds * _estimate_training_cost(network, max_genes)
        # A step of fine-tuning gains more than a step of the search.
        seconds = min(
            LAYER_SEARCH_FRACTION * remaining, remaining - RESERVED_FINETUNE_STEPS * step_seconds
        )
        # After the search, the adapted network computes all features again.
        deadline = self._create_deadline(seconds - image_seconds * len(data))
        generation_seconds = 2 * (bout_steps * step_seconds + judged_count * image_seconds)
        return LayerSearchPlan(max_genes, deadline, generation_seconds)

    def plan_head_search(self) -> HeadSearchPlan:
        remaining = self.deadline.remaining_seconds
        return HeadSearchPlan(
            self._create_deadline(BLOCK_SEARCH_FRACTION * remaining),
            self._create_deadline(HEAD_SEARCH_FRACTION * remaining),
        )

    def plan_finetuning(
        self, network: Network, data: Splits, batch_size: int, test_count: int
    ) -> FinetunePlan:
        """Reserves time for the last validation, the reference, and testing model and probe."""
        if not self.deadline.is_finite:
            return FinetunePlan(self.deadline, len(network.genes), len(data.train))
        image_seconds = self.measure_seconds_per_image(network, data.train.inputs)
        # The shipped model runs in float32, at about half the speed of bfloat16.
        test_pass_count = (2 if network.dtype == "float32" else 3) * test_count
        pass_count = self.deadline.remaining_seconds / image_seconds
        pass_count -= test_pass_count + len(data.validation)
        reference_count = max(int(REFERENCE_FRACTION * pass_count), MIN_REFERENCE_COUNT)
        reference_count = min(reference_count, len(data.train), MAX_REFERENCE_COUNT)
        pass_count -= reference_count
        gene_count = _count_affordable_genes(network, data, batch_size, pass_count)
        step_count = pass_count / (batch_size * _estimate_training_cost(network, gene_count))
        deadline = self._create_deadline(pass_count * image_seconds)
        return FinetunePlan(deadline, gene_count, reference_count, step_count)

    def _create_deadline(self, seconds: float) -> Deadline:
        return replace(self.deadline, expires_at=self.deadline.clock() + seconds)


def _estimate_training_cost(network: Network, adjustable_count: int) -> float:
    """Of one image with the top `adjustable_count` genes, in forward passes."""
    costs = [gene.cost for gene in network.genes]
    return 1 + (TRAINING_COST_RATIO - 1) * sum(costs[-adjustable_count:]) / sum(costs)


def _count_affordable_genes(
    network: Network, data: Splits, batch_size: int, pass_count: float
) -> int:
    """How many top genes can be tuned in the time of `pass_count` images' forward passes."""
    image_count = min(MIN_FINETUNE_STEPS * batch_size, MIN_FINETUNE_EPOCHS * len(data.train))
    affordable = (
        count
        for count in range(1, len(network.genes) + 1)
        if image_count * _estimate_training_cost(network, count) <= pass_count
    )
    return max([math.ceil(len(network.genes) / 4), *affordable])


class BackbonePlanner:
    """Loads backbones at the input sizes that the time limit allows, and estimates their cost."""

    def __init__(
        self,
        budget: TimeBudget,
        load_network: NetworkLoader,
        data: Splits,
        test_count: int,
        can_downscale: bool,
    ) -> None:
        self._budget, self._load_network, self._data = budget, load_network, data
        self._test_count, self._fixed_size_names = test_count, set[str]()
        self._min_size = MIN_INPUT_SIZE if can_downscale else data.train.inputs.shape[1]

    def fit_options(self, names: Sequence[str]) -> list[BackboneOption]:
        """Each backbone whose features and test fit the limit, at the largest size that does.

        If none fits, the fastest one is returned at its smallest size.
        """
        image_size = self._data.train.inputs.shape[1]
        options = [self._load_option(name, image_size) for name in names]
        remaining = max(self._budget.deadline.remaining_seconds, 0)
        limit = BACKBONE_FRACTION * remaining / (len(self._data) + self._test_count)
        for index, option in enumerate(options):
            if option.image_seconds > limit and image_size > self._min_size:
                # The cost is about proportional to the pixel count.
                size = int(image_size * math.sqrt(limit / option.image_seconds))
                size = max(size - size % INPUT_SIZE_STEP, self._min_size)
                options[index] = self._load_smaller(option, size) or option
        limit = max(ESTIMATE_TOLERANCE * limit, min(option.image_seconds for option in options))
        return [option for option in options if option.image_seconds <= limit]

    def estimate_step_count(self, option: BackboneOption) -> float:
        """Of fine-tuning all genes in what remains after the features and the test."""
        if not option.image_seconds:
            return math.inf
        image_count = self._budget.deadline.remaining_seconds / option.image_seconds
        image_count -= len(self._data) + 2 * self._test_count
        return image_count / (NOMINAL_BATCH_SIZE * TRAINING_COST_RATIO)

    def gains_from_smaller_size(self, option: BackboneOption) -> bool:
        is_short_of_steps = self.estimate_step_count(option) < SUFFICIENT_STEP_COUNT
        has_time = self._budget.deadline.remaining_seconds > option.image_seconds * len(self._data)
        return (
            is_short_of_steps
            and has_time
            and INPUT_SIZE_RATIO * option.input_size >= self._min_size
        )

    def load_smaller_option(self, option: BackboneOption) -> BackboneOption | None:
        """None for a network that takes only one size."""
        size = INPUT_SIZE_STEP * round(INPUT_SIZE_RATIO * option.input_size / INPUT_SIZE_STEP)
        return self._load_smaller(option, size)

    def _load_smaller(self, option: BackboneOption, size: int) -> BackboneOption | None:
        if option.name in self._fixed_size_names:
            return None
        smaller = self._load_option(option.name, size)
        costs = [[gene.cost for gene in one.network.genes] for one in (option, smaller)]
        if costs[0] == costs[1] and option.input_size == self._data.train.inputs.shape[1]:
            self._fixed_size_names.add(option.name)
            return None
        return smaller

    def _load_option(self, name: str, size: int) -> BackboneOption:
        network, seconds = self._load_network(name, size), 0.0
        if self._budget.deadline.is_finite:
            seconds = self._budget.measure_seconds_per_image(network, self._data.train.inputs)
        return BackboneOption(name, size, network, seconds)
