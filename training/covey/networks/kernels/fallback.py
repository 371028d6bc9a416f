"""When a kernel must leave the work to torch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

_WIDE = 2**17  # weights; for a few rows, laying so many out takes longer than the product


def covered(*tensors: Tensor | None) -> bool:
    """Whether these are ordinary float32 tensors on a CPU, outside the exporter and torch's transforms."""
    if (
        torch.compiler.is_compiling()
        or torch.is_autocast_enabled("cpu")
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or has_torch_function(tensors)
    ):
        return False
    return all(
        tensor is None or (tensor.is_cpu and tensor.dtype is torch.float32 and tensor.layout is torch.strided)
        for tensor in tensors
    )


def quicker(inputs: Tensor, weight: Tensor) -> bool:
    if weight.numel() <= _WIDE:
        return inputs.numel() > 0
    return 2 * inputs.numel() >= weight.numel() and torch.get_num_threads() == 1


def needs_torch_backward(upstream: Tensor) -> bool:
    """A gradient that is itself differentiated, as a gradient penalty's is, or a batch of gradients."""
    return (
        torch.is_grad_enabled()
        or torch._C._functorch.is_legacy_batchedtensor(upstream)
        or not covered(upstream)
    )


def torch_backward(
    forward: Callable[..., Tensor], inputs: Sequence[Tensor | None], upstream: Tensor
) -> list[Tensor | None]:
    """Each input's gradient, by running torch's own `forward` again."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Through views, an input that was computed from another does not lend that one its gradient.
        views = [tensor if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        wanted = {index: view for index, view in enumerate(views) if view is not None and view.requires_grad}
        found = torch.autograd.grad(
            forward(*views), list(wanted.values()), upstream, create_graph=create_graph
        )
    gradients = dict(zip(wanted, found, strict=True))
    return [gradients.get(index) for index in range(len(inputs))]
