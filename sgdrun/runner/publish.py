"""Moving a complete run into the store, and keeping its names and the place of its data up to date."""

import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import yaml

from sgdrun.config.schema import IN_MEMORY
from sgdrun.errors import InputError
from sgdrun.files import file_digest, write_file, write_json
from sgdrun.runner.job import Job
from sgdrun.runner.journal import STATE
from sgdrun.store.places import absolute, anchored, is_in_project, paths_in, portable
from sgdrun.store.record import CONFIG, FILES, RECORD, Record, Stored, read_record

MAX_OTHER_PLACES = 8


def as_asked(record: Record, job: Job, folder: Path, earlier: Record | None) -> Record:
    """The record with the job's name among its names, and with the data where the job found it."""
    names = [earlier.name, *earlier.aliases, job.name] if earlier else [job.name]
    name, *aliases = dict.fromkeys(names)
    record = msgspec.structs.replace(record, name=name, aliases=aliases)
    if earlier and job.config.data == IN_MEMORY:  # a file with the same examples stays the better source
        return msgspec.structs.replace(record, config=earlier.config, other_places=earlier.other_places)

    project = absolute(folder).parent.parent
    settings = job.config.settings() | {"name": name}
    stored, paths = portable(settings, folder, project), paths_in(settings)
    outside = {key: anchored(path) for key, path in paths.items() if not is_in_project(path, folder, project)}
    places = [paths_in(stored), paths_in(stored) | outside]
    if earlier:
        places += [paths_in(earlier.config), *earlier.other_places]
    others = [place for at, place in enumerate(places) if at and place and place not in places[:at]]
    return msgspec.structs.replace(
        record,
        config=stored,
        other_places=others[:MAX_OTHER_PLACES],
        notes=job.dataset.description.notes,
    )


def write_record(record: Record, folder: Path) -> None:
    """`config.yaml` first: if a kill comes between the two, the record still calls for this again."""
    write_file(folder / CONFIG, yaml.safe_dump(record.config, sort_keys=False, allow_unicode=True))
    write_json(folder / RECORD, record)


def publish(job: Job, work: Path, folder: Path) -> None:
    for leftover in (work / STATE, *work.glob(".*.tmp")):
        leftover.unlink(missing_ok=True)
    earlier = None
    with suppress(InputError):  # a new or a damaged run has nothing to hand on
        earlier = read_record(folder)
    if earlier and earlier.id != job.id:
        earlier = None
    record = as_asked(read_record(work), job, folder, earlier)
    write_record(record, work)
    unlisted = FILES - {RECORD, CONFIG} - record.files.keys()
    for name in unlisted:  # such as checkpoints that were begun before a kill, and then not asked for
        (work / name).unlink(missing_ok=True)
    if not folder.exists():
        work.rename(folder)
        return
    # Over an older result, file by file: the folder never vanishes, and what the user put in it stays.
    if earlier:
        _announce_successors(earlier, record, folder)
    for file in sorted(work.iterdir(), key=lambda file: file.name == RECORD):
        with suppress(OSError):
            shutil.copymode(folder / file.name, file)
        file.replace(folder / file.name)
    for name in unlisted:
        (folder / name).unlink(missing_ok=True)
    work.rmdir()


def _announce_successors(old: Record, new: Record, folder: Path) -> None:
    """Let the old record accept the new files too, so that a kill among the moves leaves a sound run."""
    with suppress(FileNotFoundError):
        files = {}
        for name, stored in old.files.items():
            if stored.successor and stored.successor.digest == file_digest(folder / name):
                stored = stored.successor  # an earlier repeat was killed after moving it
            files[name] = Stored(stored.size, stored.digest, new.files.get(name))
        write_json(folder / RECORD, msgspec.structs.replace(old, files=files))
