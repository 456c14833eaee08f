"""Pretrained networks, through transformers: all that knows about PyTorch."""

import hashlib
import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import SharedLimit
from covdesc._types import Floats

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_loading = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    network: Any
    device: str
    mean: Floats
    deviation: Floats
    identity: str
    """A digest of the weights."""
    halved: bool
    """Whether it multiplies in bfloat16."""

    @property
    def patch(self) -> int:
        """Sides of pictures must be multiples of this."""
        size = getattr(self.network.config, "patch_size", 0)
        return size if isinstance(size, int) and size > 4 else 32

    def _as_map(self, state: Any, rows: int, columns: int) -> Floats:
        values = state[0].float().cpu().numpy()
        if values.ndim == 3:
            return np.moveaxis(np.asarray(values), 0, -1)
        patches = values[-rows * columns :]  # Past any class token.
        return np.asarray(patches.reshape(rows, columns, -1))

    def __call__(self, picture: Floats) -> tuple[Floats, Floats, Floats]:
        """An inner and the last layer as (rows, columns, channels), and the summary vector."""
        import torch

        pixels = torch.from_numpy((picture - self.mean) / self.deviation).permute(2, 0, 1)[None]
        resizable = "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters
        options = {"interpolate_pos_encoding": True} if resizable else {}
        halving = torch.autocast("cpu", torch.bfloat16, enabled=self.halved)
        with _serial_torch, torch.inference_mode(), halving:
            torch.set_num_threads(1)  # OpenMP keeps the number for each thread.
            out = self.network(pixels.to(self.device), output_hidden_states=True, **options)
        states = getattr(out, "reshaped_hidden_states", None) or out.hidden_states
        shape = picture.shape[0] // self.patch, picture.shape[1] // self.patch
        gridded = states[-1].ndim == 4
        last = self._as_map(states[-1] if gridded else out.last_hidden_state, *shape)
        summary = (
            last.mean(axis=(0, 1)) if gridded else out.last_hidden_state[0, 0].float().cpu().numpy()
        )
        return self._as_map(states[len(states) * 3 // 4], *shape), last, summary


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


def _from_hub_or_folder(name: str, device: str) -> tuple[Any, set[str]]:
    """The network, and the names of the weights that it lacks and has drawn at random."""
    import torch
    from transformers import AutoModel, logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # Leaving out a classifier's own head is no news.
    logging.disable_progress_bar()
    try:
        network, report = AutoModel.from_pretrained(
            name,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
        )
        network = getattr(network, "vision_model", network).eval().to(device)
    except (OSError, ValueError, RuntimeError) as error:
        fault = str(error).splitlines()[0]
        raise InputError(f"cannot load the backbone {name!r}: {fault}") from error
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
    if network.main_input_name != "pixel_values":
        raise InputError(f"the backbone {name!r} does not take pictures")
    return network, set(report["missing_keys"])


def _normalisation(name: str) -> tuple[Floats, Floats]:
    from transformers.image_processing_base import ImageProcessingMixin

    try:
        processor = ImageProcessingMixin.get_image_processor_dict(name)[0]
    except OSError:
        processor = {}
    mean, deviation = processor.get("image_mean") or _MEAN, processor.get("image_std") or _DEVIATION
    return np.array(mean, np.float32), np.array(deviation, np.float32)


def _halve(network: Any) -> bool:
    """Cast the products' weights once, if the processor multiplies bfloat16 itself."""
    import torch

    abilities = torch.cpu.get_capabilities()
    if not (abilities.get("avx512_bf16") or abilities.get("amx_bf16")):
        return False
    for module in network.modules():
        if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
            module.bfloat16()
    return True


@cache
def _load(name: str, device: str, exact: bool) -> Backbone:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError("the recipe deep needs the extra 'deep': pip install 'covdesc[deep]'")
    device = _chosen_device(device)
    network, missing = _from_hub_or_folder(name, device)
    mean, deviation = _normalisation(name)
    digest = hashlib.sha256(mean.tobytes() + deviation.tobytes())
    for key, tensor in network.state_dict().items():
        if key not in missing and tensor.is_floating_point():
            digest.update(tensor.cpu().numpy().tobytes())
    halved = device == "cpu" and not exact and _halve(network)
    return Backbone(network, device, mean, deviation, digest.hexdigest(), halved)


def load_backbone(name: str, device: str, exact: bool) -> Backbone:
    """From the Hugging Face hub or a folder, once. Only safetensors weights, and no remote code."""
    with _loading:
        return _load(name, device, exact)
