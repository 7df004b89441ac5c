"""The pinned wheels that the corpus takes libraries, headers and compilers from."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from zipfile import ZipFile

from tools import corpus
from tools.corpus.workspace import publish, run, scratch, work_path


@dataclass(frozen=True, slots=True)
class Wheel:
    project: str
    version: str
    members: str = "*"
    """Patterns for the files that are wanted from it, with spaces between them."""
    python: str = ""
    """The version of Python to ask for, if the project has no wheel for those that sassmith runs on."""

    @property
    def name(self) -> str:
        return f"{self.project.replace('-', '_')}-{self.version}"

    def download(self) -> Path:
        folder = corpus.ROOT / "wheels"
        pattern = f"{self.name}-*.whl"
        if not any(folder.glob(pattern)):
            pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:")
            older = ("--python-version", self.python) if self.python else ()
            run(*pip, *older, "--dest", folder, f"{self.project}=={self.version}")
        return min(folder.glob(pattern))

    def extract(self, folder: Path) -> list[Path]:
        files = []
        with ZipFile(self.download()) as archive:
            for member in archive.infolist():
                if any(fnmatch(member.filename, pattern) for pattern in self.members.split()):
                    file = Path(archive.extract(member, folder))
                    if member.external_attr >> 16 & 0o100:  # zipfile drops the executable bit
                        file.chmod(0o755)
                    files.append(file)
        return files

    def unpacked(self) -> Path:
        """A folder with the wanted files, kept between builds."""
        home = work_path(self.name)
        if not home.exists():
            with scratch() as folder:
                self.extract(folder / self.name)
                publish(folder / self.name, home)
        return home


TRITON = Wheel("triton", "3.6.0")
