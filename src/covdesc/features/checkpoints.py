"""A backbone's files: fetching them at a fixed revision, and the digest of their weights."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._types import Floats

DEFAULT_BACKBONE = "facebook/dinov2-base"
_PINNED_REVISIONS = {DEFAULT_BACKBONE: "f9e44c814b77203eaa57a6bdbbd535f21ede1415"}
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_FILES = ["config.json", "preprocessor_config.json", _WEIGHTS, _INDEX, "model-*.safetensors"]
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_MODULE_ORDERS = [
    f"cls_token mask_token {tokens} projection lambda_1 lambda_2 {block} reduction norm".split()
    for tokens, block in (
        (
            "distillation_token register_tokens position_embeddings",
            "norm1 query key value relative_position_bias_table attention.output layer_scale1 "
            "norm2 fc1 fc2 weights_in weights_out layer_scale2 "
            "intermediate output layernorm_before layernorm_after",
        ),
        (
            "position_embeddings",
            "layernorm_before relative_position_bias_table query key value attention.output "
            "layernorm_after intermediate output",
        ),
        (
            "position_embeddings distillation_token register_tokens",
            "norm1 query key value attention.output relative_position_bias_table layer_scale1 "
            "norm2 fc1 fc2 weights_in weights_out layer_scale2 "
            "layernorm_before layernorm_after intermediate output",
        ),
    )
]
"""The orders in which transformers has listed a transformer's weights: ViT's and Swin's in 5.0,
and both since 5.10."""


def _module_rank(order: list[str], name: str) -> tuple[Any, ...]:
    parts = name.split(".")
    numbers = [int(part) for part in parts if part.isdigit()] + [np.inf]
    rank = next((i for i, module in enumerate(order) if f".{module}." in f".{name}."), len(order))
    return parts[0], numbers, rank, parts[-1] == "bias"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    revision: str | None
    """The hub's commit, or None for a user's folder."""

    def files(self) -> list[Path]:
        if (self.folder / _WEIGHTS).exists() or not (self.folder / _INDEX).exists():
            return [self.folder / _WEIGHTS]
        shards = json.loads((self.folder / _INDEX).read_bytes())["weight_map"].values()
        return [self.folder / name for name in sorted(set(shards))]

    def is_complete(self) -> bool:
        return all(path.exists() for path in [self.folder / "config.json", *self.files()])

    def normalisation(self) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each colour that the network expects."""
        path = self.folder / "preprocessor_config.json"
        found = json.loads(path.read_bytes()) if path.exists() else {}
        return (
            np.array(found.get("image_mean") or _IMAGENET_MEAN, np.float32),
            np.array(found.get("image_std") or _IMAGENET_STD, np.float32),
        )

    def _locations(self, prefix: str) -> dict[str, tuple[Path, str]]:
        """The file and key of each of the network's own weights, without a task's head."""
        found: dict[str, tuple[Path, str]] = {}
        for path in self.files():
            with safe_open(path, "pt") as file:
                found |= {key: (path, key) for key in file.keys()}  # noqa: SIM118
        for start in f"{prefix}.", "vision_model.":
            inside = {n.removeprefix(start): at for n, at in found.items() if n.startswith(start)}
            found = inside or found
        return found

    def _tensors(self, locations: Iterable[tuple[Path, str]]) -> Iterator[Any]:
        for path, key in locations:
            with safe_open(path, "pt") as file:
                yield file.get_tensor(key)

    def _digest(self, tensors: Iterable[Any]) -> str:
        digest = hashlib.sha256(b"".join(values.tobytes() for values in self.normalisation()))
        for tensor in tensors:
            if tensor.is_floating_point():
                digest.update(tensor.float().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def digest(self, prefix: str) -> str:
        """Of the weights in the order of their names in the file, which no library changes."""
        locations = self._locations(prefix)
        names = sorted(name for name in locations if not name.startswith("pooler."))
        return self._digest(self._tensors(locations[name] for name in names))

    def format_1_digests(self, prefix: str, loaded: Iterable[Any]) -> Iterator[str]:
        """The digests that a format 1 model may hold, which follow transformers' own order."""
        locations = self._locations(prefix)
        for order in _MODULE_ORDERS:
            names = sorted(locations, key=lambda name: _module_rank(order, name))
            yield self._digest(self._tensors(locations[name] for name in names))
        yield self._digest(loaded)


def find_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """A folder, or a snapshot from the Hugging Face hub.

    Given only a folder, transformers never asks its online service to convert the weights.
    """
    from huggingface_hub import snapshot_download

    def snapshot(cached: bool) -> Checkpoint:
        options = {"revision": revision, "allow_patterns": _FILES, "local_files_only": cached}
        folder = Path(snapshot_download(name, **options))
        return Checkpoint(folder, folder.name)

    if Path(name).is_dir():
        checkpoint = Checkpoint(Path(name), None)
    else:
        revision = revision or _PINNED_REVISIONS.get(name)
        with suppress(OSError):
            if revision and (checkpoint := snapshot(cached=True)).is_complete():
                return checkpoint
        log.info("Fetching the backbone %s", name)
        checkpoint = snapshot(cached=False)
    if not checkpoint.is_complete():
        raise InputError(f"it needs config.json and weights in {_WEIGHTS}")
    return checkpoint
