"""Output folders that change all at once, and never at the cost of a user's file."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fpgame.errors import InputError

MANIFEST = ".fpgame.json"
"""Holds the SHA-256 of each file that fpgame wrote in the folder."""


@contextmanager
def output_folder(
    path: str | os.PathLike[str], names: Iterable[str] = (), stale: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield a staging folder, whose files move into `path` if the block succeeds.

    A file of the user's is never replaced; one among `names` is reported before the block runs.
    Files that fpgame wrote earlier and that match a glob in `stale` are removed.
    """
    with _scratch_inside(Path(path), names) as scratch:
        (scratch / "new").mkdir()
        (scratch / "old").mkdir()
        yield scratch / "new"
        _publish(scratch / "new", scratch / "old", Path(path), stale)


def check_folder(path: str | os.PathLike[str], names: Iterable[str]) -> None:
    """Refuse now, before a long run, if `output_folder` could not write these files later."""
    with _scratch_inside(Path(path), names):
        pass


@contextmanager
def _scratch_inside(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    with ExitStack() as cleanup:
        try:
            for place in reversed([folder, *folder.parents]):
                if not place.is_dir():
                    place.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, place)
            _refuse_clashes(folder, names, _read_manifest(folder))
            scratch = cleanup.enter_context(TemporaryDirectory(prefix=".fpgame-", dir=folder))
        except OSError as error:
            cause = f"{place} is a file" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"cannot write to {folder} ({cause}); choose another folder") from None
        yield Path(scratch)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _publish(staging: Path, backup: Path, folder: Path, stale: Iterable[str]) -> None:
    manifest = _read_manifest(folder)
    written = {file.name: _digest(file) for file in staging.iterdir()}
    _refuse_clashes(folder, written, manifest)
    outdated = {file.name for glob in stale for file in folder.glob(glob) if _ours(file, manifest)}
    kept = {name: digest for name, digest in manifest.items() if name not in outdated}
    (staging / MANIFEST).write_text(
        json.dumps({"sha256": kept | written}, indent=1, sort_keys=True)
    )

    leaving = [name for name in {*outdated, *written, MANIFEST} if (folder / name).exists()]
    moves = [(folder / name, backup / name) for name in leaving]
    moves += [(staging / name, folder / name) for name in (MANIFEST, *written)]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if not source.exists():
                target.rename(source)
        raise


def _refuse_clashes(folder: Path, names: Iterable[str], manifest: dict[str, str]) -> None:
    for name in names:
        if os.path.lexists(file := folder / name) and not _ours(file, manifest):
            cause = "was changed after fpgame wrote it" if name in manifest else "is not fpgame's"
            raise InputError(
                f"{file} {cause}, so it will not be overwritten; move it or choose another folder"
            )


def _ours(file: Path, manifest: dict[str, str]) -> bool:
    plain = file.is_file() and not file.is_symlink()
    return plain and file.name in manifest and manifest[file.name] == _digest(file)


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _read_manifest(folder: Path) -> dict[str, str]:
    file = folder / MANIFEST
    if not file.exists():
        return {}
    try:
        return dict(json.loads(file.read_bytes())["sha256"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{file} is not fpgame's list of its files; move it or choose another folder"
        ) from None
