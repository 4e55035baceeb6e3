"""A neural network with one hidden layer, as plain arrays."""

from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import kernel

REACH = 5
"""Standard deviations. A feature that lies further out counts as if it were this far."""


class Network(NamedTuple):
    """outer · max(0, z · inner + biases), where z = (features − means) · scales. All are float32."""

    means: Array
    scales: Array
    inner: Array
    biases: Array
    outer: Array

    @classmethod
    def blank(cls) -> Self:
        """It answers zero."""
        nothing = np.zeros(0, np.float32)
        return cls(nothing, nothing, nothing.reshape(0, 0), nothing, nothing)


@kernel
def respond(network: Network, features: Array) -> Array:
    """The answer for each row. BLAS would round differently in each batch size."""
    means, scales, inner, biases, outer = network
    answers, hidden, reach = np.zeros(len(features), np.float32), np.empty_like(biases), np.float32(REACH)
    for row in range(len(features)):
        for unit in range(len(hidden)):
            hidden[unit] = biases[unit]
        for column in range(len(means)):
            value = min(max((features[row, column] - means[column]) * scales[column], -reach), reach)
            for unit in range(len(hidden)):
                hidden[unit] += value * inner[column, unit]
        total = np.float32(0)
        for unit in range(len(hidden)):
            total += max(hidden[unit], np.float32(0)) * outer[unit]
        answers[row] = total
    return answers
