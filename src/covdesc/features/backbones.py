"""Running pretrained networks through transformers."""

import inspect
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError

from covdesc._errors import InputError
from covdesc._runtime.batching import DynamicBatcher
from covdesc._runtime.pool import SharedLimit
from covdesc._types import Floats
from covdesc._words import counted, some_of
from covdesc.features.checkpoints import Checkpoint, find_checkpoint

_WITH_CLASS_TOKEN = {"vit", "deit", "dinov2", "dinov2_with_registers", "dinov3_vit", "clip"}
_WINDOWED = {"swin", "swinv2"}
FAMILIES = sorted(
    {"siglip", "ijepa", "resnet", "regnet", "convnext", "convnextv2"}
    | _WITH_CLASS_TOKEN
    | _WINDOWED
)
"""By transformers' `model_type`. Others lay out their tokens otherwise, or drop some at random."""

_LEAST_SIDE = 224
_LONGEST_ASPECT = 4
_UNUSED_WEIGHTS = ("pooler.", "mask_token", "num_batches_tracked")
_loading = threading.Lock()


class Outputs(NamedTuple):
    inner: Floats
    last: Floats
    """Layers of shape (rows, columns, channels), normalised and projected."""
    summary: Floats
    """The class token, or else the mean of the last layer."""
    mean: Floats
    """Of the normalised last layer, before its projection."""


@dataclass(frozen=True)
class Backbone:
    network: Any
    device: str
    checkpoint: Checkpoint
    mean: Floats
    std: Floats
    digest: str
    bfloat16: bool
    batcher: DynamicBatcher[Floats, Outputs] | None
    """None on a CPU, where one picture for each core is as fast as any batch."""
    _verdicts: dict[str, bool] = field(default_factory=dict)

    @property
    def family(self) -> str:
        return str(self.network.config.model_type).removesuffix("_vision_model")

    @property
    def stride(self) -> int:
        """Pixels between the samples of the last layer."""
        size = getattr(self.network.config, "patch_size", 0)
        return size if isinstance(size, int) and size > 4 else 32

    def has_weights(self, digest: str) -> bool:
        """Whether these are the weights whose digest a model file holds."""

        def float32_weights() -> Iterator[Any]:
            network, missing = _network_in(self.checkpoint)
            yield from (w for name, w in network.state_dict().items() if name not in missing)

        with _loading:
            if digest not in self._verdicts:
                prefix = self.network.base_model_prefix
                older = self.checkpoint.format_1_digests(prefix, float32_weights())
                self._verdicts[digest] = digest == self.digest or digest in older
            return self._verdicts[digest]

    def input_shape(self, height: int, width: int, side: int) -> tuple[int, int]:
        """The size to give a picture: about a square of `side`, in whole strides."""
        stride, config = self.stride, self.network.config
        stretch = math.sqrt(min(max(height / width, 1 / _LONGEST_ASPECT), _LONGEST_ASPECT))
        if self.family in _WINDOWED:
            # Swin fails on a side under one window, and adapts itself for good to the shortest
            # side that it has seen. So every picture gets the same shorter side.
            length = max(side, config.window_size * stride) * max(stretch, 1 / stretch)
        else:
            length = min(side, max(_LEAST_SIDE, math.sqrt(height * width)))
        rows, columns = (max(1, round(length * s / stride)) for s in (stretch, 1 / stretch))
        return rows * stride, columns * stride

    def _channels_last(self, state: Any, rows: int, columns: int) -> Any:
        if state.ndim == 4:
            return state.float().permute(0, 2, 3, 1)
        patches = state[:, -rows * columns :]  # Class and register tokens come first.
        return patches.float().reshape(len(state), rows, columns, -1)

    def _outputs(self, channels: int, first_token: bool, pictures: list[Floats]) -> list[Outputs]:
        """For pictures of one shape. Only the projected layers leave the device."""
        import torch

        mean, std, batch = (
            torch.as_tensor(a, device=self.device)
            for a in (self.mean, self.std, np.stack(pictures))
        )
        parameters = inspect.signature(self.network.forward).parameters
        options = (
            {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in parameters else {}
        )
        with _serial_torch, torch.inference_mode():
            torch.set_num_threads(1)  # OpenMP keeps the number for each thread.
            with torch.autocast("cpu", torch.bfloat16, enabled=self.bfloat16):
                pixels = ((batch - mean) / std).permute(0, 3, 1, 2)
                out = self.network(pixels, output_hidden_states=True, **options)
            states = getattr(out, "reshaped_hidden_states", None) or out.hidden_states
            shape = batch.shape[1] // self.stride, batch.shape[2] // self.stride
            has_tokens = states[-1].ndim == 3
            last = self._channels_last(out.last_hidden_state if has_tokens else states[-1], *shape)
            if has_tokens and (first_token or self.family in _WITH_CLASS_TOKEN):
                summary = out.last_hidden_state[:, 0].float()
            else:
                summary = last.mean(dim=(1, 2))
            inner = _rms_normalised(self._channels_last(states[len(states) * 3 // 4], *shape))
            last = _rms_normalised(last)
            found = [_projected(inner, channels), _projected(last, channels)]
            found += [summary, last.mean(dim=(1, 2))]
            return list(map(Outputs, *(tensor.cpu().numpy() for tensor in found), strict=True))

    def __call__(self, picture: Floats, channels: int, first_token: bool) -> Outputs:
        """With `first_token`, the first token of any transformer is taken for a class token."""
        run = partial(self._outputs, channels, first_token)
        if self.batcher is None:
            return run([picture])[0]
        return self.batcher((picture.shape, channels, first_token), picture, run)


def _rms_normalised(layer: Any) -> Any:
    """Each sample at a root mean square of 1, since a few tokens of a transformer are huge."""
    return layer / (layer.square().mean(dim=-1, keepdim=True) + 1e-12).sqrt()


@cache
def _projection(before: int, after: int, device: Any) -> Any:
    """Random signs. NumPy promises that this legacy generator's stream never changes."""
    import torch

    signs = np.random.RandomState(0).randint(2, size=(before, after)) * 2 - 1
    return torch.tensor(signs / math.sqrt(before), dtype=torch.float32, device=device)


def _projected(layer: Any, channels: int) -> Any:
    if layer.shape[-1] <= channels:
        return layer
    return layer @ _projection(layer.shape[-1], channels, layer.device)


def _hold_torch() -> Callable[[], None]:
    import torch

    return partial(torch.set_num_threads, torch.get_num_threads())


_serial_torch = SharedLimit(_hold_torch)


def _chosen_device(device: str) -> str:
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("the device is cuda, but PyTorch finds none; set device=cpu")
    return device


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' progress bars, or its warning that a classifier's head is unused."""
    from transformers import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _network_in(checkpoint: Checkpoint) -> tuple[Any, set[str]]:
    """The network, and the names of the weights that the checkpoint lacks."""
    import torch
    from transformers import AutoModel

    with _quietly():
        network, report = AutoModel.from_pretrained(
            checkpoint.folder,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    return getattr(network, "vision_model", network).eval(), set(report["missing_keys"])


def _check_network(network: Any, missing: set[str]) -> None:
    if "pixel_values" not in inspect.signature(network.forward).parameters:
        raise InputError("it does not take pictures")
    own = network.state_dict().keys() & {name.removeprefix("vision_model.") for name in missing}
    if needed := sorted(name for name in own if not any(u in name for u in _UNUSED_WEIGHTS)):
        raise InputError(
            f"it lacks {counted(len(needed), 'weight')}, which would be random: {some_of(needed)}"
        )


def _cast_to_bfloat16(network: Any) -> bool:
    """Cast the weights of the matrix products, if the processor multiplies bfloat16 natively."""
    import torch

    capabilities = torch.cpu.get_capabilities()
    if not (capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")):
        return False
    for module in network.modules():
        if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
            module.bfloat16()
    return True


@cache
def _has_extra() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


@cache
def _locate(name: str, revision: str | None) -> Checkpoint:
    with _quietly():
        return find_checkpoint(name, revision)


@cache
def _load(checkpoint: Checkpoint, device: str, exact: bool) -> Backbone:
    device = _chosen_device(device)
    network, missing = _network_in(checkpoint)
    _check_network(network, missing)
    digest = checkpoint.digest(network.base_model_prefix)
    bfloat16 = device == "cpu" and not exact and _cast_to_bfloat16(network)
    mean, std = checkpoint.normalisation()
    batcher = None if device == "cpu" else DynamicBatcher[Floats, Outputs]()
    return Backbone(network.to(device), device, checkpoint, mean, std, digest, bfloat16, batcher)


def load_backbone(name: str, revision: str | None, device: str, exact: bool) -> Backbone:
    """From the Hugging Face hub or a folder, once. Only safetensors weights, and no remote code."""
    if not _has_extra():
        raise InputError("the recipe deep needs the extra 'deep': pip install 'covdesc[deep]'")
    with _loading:
        try:
            return _load(_locate(name, revision), device, exact)
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            fault = str(error).strip().splitlines()[0]
            raise InputError(f"cannot load the backbone {name!r}: {fault}") from error
