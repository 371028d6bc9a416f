"""Reads members of a zip into memory. Their names are never used as paths."""

import io
import zipfile
import zlib
from pathlib import PurePosixPath

from covey.errors import InputError
from covey.files import read_bytes
from covey.sites.survey import MAX_FILE_BYTES, Survey, quoted

MAX_MEMBERS = 500
# Python unpacks the other methods whole, however little is asked for.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def unzipped(survey: Survey, suffixes: tuple[str, ...]) -> dict[PurePosixPath, bytes]:
    """The members with these suffixes, which together may be as large as one file."""
    packed, members, room = read_bytes(survey.path, MAX_FILE_BYTES), {}, MAX_FILE_BYTES
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            for member in archive.infolist():
                name = PurePosixPath(member.filename.replace("\\", "/"))
                if name.suffix.lower() not in suffixes or name.name.startswith("._"):  # macOS adds those
                    continue
                if member.compress_type not in _METHODS or name in members:
                    raise zipfile.BadZipFile(f"{quoted(name.name)} is there twice, or not deflated")
                with archive.open(member) as file:
                    members[name] = file.read(room + 1)
                survey.limit(len(members), MAX_MEMBERS, "zipped files")
                if (room := room - len(members[name])) < 0:
                    raise survey.refusal(
                        f"unzipped, it is larger than the limit of {MAX_FILE_BYTES / 1e6:g} MB"
                    )
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise survey.refusal(f"it cannot be unzipped: {error!s:.200}") from None
    return members
