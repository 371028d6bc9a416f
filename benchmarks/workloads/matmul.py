"""The machine's float32 matrix-multiply rate, in GFLOP. Libraries differ twofold on some chips."""

import torch
from torch.nn.functional import linear

from benchmarks.worker import Work
from covey.networks.products import NO_FLOOR, multiply, packed, padded, zeros

SIZE = 1024


def products(library: str) -> Work:
    # Covey's product is for narrow matrices, and is fastest on those.
    depth = width = 128 if library == "Covey" else SIZE
    left, right = torch.rand(SIZE, depth), torch.rand(depth, width)
    product, *factors = {
        "NumPy": (lambda a, b: a @ b, left.numpy(), right.numpy()),
        "torch": (linear, left, right),
        "oneDNN": (linear, left.to_mkldnn(), right.to_mkldnn()),
        "Covey": (
            multiply,
            padded(SIZE, width),
            zeros(1, width),
            left.numpy(),
            packed(right.numpy()),
            NO_FLOOR,
        ),
    }[library]

    def work() -> float:
        product(*factors)
        return 2 * SIZE * depth * width / 1e9

    return work
