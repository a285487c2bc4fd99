"""A model on its own, as a directory: model.safetensors, and model.json with a format number."""

from pathlib import Path
from typing import Any

import msgspec
import safetensors.numpy
from xxhash import xxh3_64_hexdigest

from sidecart.models.tables.records import Tensors

FORMAT = 1
_TENSORS, _MANIFEST = "model.safetensors", "model.json"


class Manifest(msgspec.Struct):
    model: str
    settings: dict[str, Any]
    items: dict[str, int]  # Id to row.
    users: dict[str, int]


class _Sealed(msgspec.Struct):
    """The kernels trust row numbers, so a damaged or mismatched pair of files must never reach them."""

    format: int
    checksum: str = ""
    manifest: msgspec.Raw = msgspec.Raw(b"null")


def write(directory: str | Path, manifest: Manifest, tensors: Tensors) -> None:
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    weights, described = safetensors.numpy.save(tensors), msgspec.json.encode(manifest)
    sealed = _Sealed(FORMAT, xxh3_64_hexdigest(weights + described), msgspec.Raw(described))
    files = {_TENSORS: weights, _MANIFEST: msgspec.json.encode(sealed)}
    for name, content in files.items():  # Both first, so that a full disk leaves an earlier save whole.
        (directory / f"{name}.new").write_bytes(content)
    for name in files:
        (directory / f"{name}.new").replace(directory / name)


def read(directory: str | Path) -> tuple[Manifest, Tensors]:
    try:
        sealed = msgspec.json.decode(Path(directory, _MANIFEST).read_bytes(), type=_Sealed)
        weights = Path(directory, _TENSORS).read_bytes()
    except (OSError, msgspec.DecodeError) as error:
        raise ValueError(f"{directory} does not hold a saved model: {error}") from error
    if sealed.format != FORMAT:
        raise ValueError(f"{directory} is in format {sealed.format}, and this version reads format {FORMAT}")
    if sealed.checksum != xxh3_64_hexdigest(weights + bytes(sealed.manifest)):
        raise ValueError(f"{directory} is damaged: its files do not match their checksum")
    return msgspec.json.decode(sealed.manifest, type=Manifest), safetensors.numpy.load(weights)
