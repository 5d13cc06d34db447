"""Write a file whole or not at all."""

import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` only once it is whole and on the disk."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    # A job that outlived a killed run may still be writing, so no two share a name.
    temporary = final.with_name(f".{final.name}.{secrets.token_hex(4)}.partial")
    try:
        for abandoned in final.parent.glob(f".{glob.escape(final.name)}.*.partial"):
            abandoned.unlink(missing_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(final)
    except OSError as error:
        raise OSError(f"could not write {final}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)


def damaged(path: str | Path) -> ValueError:
    return ValueError(
        f"{path} is damaged or incomplete. Delete it and run again: only its job is redone."
    )
