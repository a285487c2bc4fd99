"""Writing to one RocksDB, and getting erased data out of its files."""

from rocksdict import Rdict, WriteBatch

from sidecart.streams.engine import codec

Changes = dict[bytes, bytes | None]

SCRUB_SECONDS = 3600
# Kept in the database itself, so that a crash does not cancel a scrub.
SCRUB_DUE, SCRUBBING = b"scrub due", b"scrubbing"


def write(db: Rdict, changes: Changes, erasing: bool = False) -> None:
    """All or nothing. `erasing` says that some of the values overwritten must not stay on disk."""
    batch = WriteBatch(raw_mode=True)
    for key, value in changes.items():
        if value is None:
            batch.delete(key)
        else:
            batch.put(key, value)
    if erasing:
        batch.put(SCRUB_DUE, b"1")
    db.write(batch)


def scrub(db: Rdict) -> None:
    """RocksDB keeps overwritten values in its files until they are compacted. Others may write meanwhile."""
    if db.get(SCRUB_DUE) or db.get(SCRUBBING):
        write(db, {SCRUB_DUE: None, SCRUBBING: b"1"})
        db.flush()
        db.compact_range(None, None)
        db.delete(SCRUBBING)


def clear(db: Rdict) -> None:
    db.delete_range(b"", b"\xff" * (codec.KEY_BYTES + 2))
    db.put(SCRUB_DUE, b"1")
    scrub(db)
