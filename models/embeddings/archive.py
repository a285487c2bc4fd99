"""Saves an embedding or satisfaction model on its own, as a directory.

model.safetensors holds the model's tables and id maps, in the same form as a version in a model store. model.json
holds a format number, the model's name and settings, and a checksum of both files.
"""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import safetensors.numpy
from xxhash import xxh3_64_hexdigest

from sidecart.models.tables.groups import Storable, upgrade_dotted
from sidecart.models.tables.ids import IdMap
from sidecart.models.tables.records import Tensors

FORMAT = 2
ITEM_IDS, USER_IDS = "item_ids", "user_ids"  # The names of the two id maps that every such model has.
_TENSORS, _MANIFEST = "model.safetensors", "model.json"


class SavedModel(NamedTuple):
    name: str
    settings: dict[str, Any]
    tensors: Tensors
    whole: bool  # For `load`. The tensors of format 1 are upgraded into a delta on an empty model.


class _Envelope(msgspec.Struct):
    """The kernels trust row numbers, so a damaged or mismatched pair of files must never reach them."""

    format: int
    checksum: str = ""
    manifest: msgspec.Raw = msgspec.Raw(b"null")


def write(directory: str | Path, name: str, settings: msgspec.Struct, state: Storable) -> None:
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    weights = safetensors.numpy.save(state.dump(whole=True))
    manifest = msgspec.json.encode({"model": name, "settings": settings})
    envelope = _Envelope(FORMAT, xxh3_64_hexdigest(weights + manifest), msgspec.Raw(manifest))
    files = {_TENSORS: weights, _MANIFEST: msgspec.json.encode(envelope)}
    for file, content in files.items():  # Both first, so that a full disk leaves an earlier save whole.
        (directory / f"{file}.new").write_bytes(content)
    for file in files:
        (directory / f"{file}.new").replace(directory / file)


def read(directory: str | Path) -> SavedModel:
    try:
        envelope = msgspec.json.decode(Path(directory, _MANIFEST).read_bytes(), type=_Envelope)
        weights = Path(directory, _TENSORS).read_bytes()
    except (OSError, msgspec.DecodeError) as error:
        raise ValueError(f"{directory} does not hold a saved model: {error}") from error
    if not 1 <= envelope.format <= FORMAT:
        raise ValueError(f"{directory} is in format {envelope.format}, and this version reads formats 1 to {FORMAT}")
    if envelope.checksum != xxh3_64_hexdigest(weights + bytes(envelope.manifest)):
        raise ValueError(f"{directory} is damaged: its files do not match their checksum")
    manifest, tensors = msgspec.json.decode(envelope.manifest), safetensors.numpy.load(weights)
    if envelope.format == 1:
        tensors = _upgrade_format_1(manifest, tensors)
    return SavedModel(manifest["model"], manifest["settings"], tensors, whole=envelope.format > 1)


def _upgrade_format_1(manifest: dict[str, Any], tensors: Tensors) -> Tensors:
    """Format 1 kept the ids in the manifest, each with its row."""
    tensors = upgrade_dotted(tensors)
    for key, name in (("items", ITEM_IDS), ("users", USER_IDS)):
        ids = IdMap(name, reserved=0)
        for id_, row in manifest[key].items():
            ids.assign(row, id_)
        tensors |= ids.dump(whole=False)
    return tensors
