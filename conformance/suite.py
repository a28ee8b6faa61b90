"""The suite: where it is, what its manifest lists, and how to download it."""

from __future__ import annotations

import http.client
import os
import re
import shutil
import tempfile
import urllib.request
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lxml import etree

VARIABLE = "SCXML_W3C_SUITE"
W3C_URL = "https://www.w3.org/Voice/2013/scxml-irp/"
MANIFEST = "manifest.xml"

_FILE_BYTES = 2 * 1024 * 1024
_URI = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*", re.ASCII)
_SECTION = re.compile(r"(\d+|[A-Z])(\.\d+)*", re.ASCII)


class SuiteError(Exception):
    """The suite cannot be found, fetched or understood."""


@dataclass(frozen=True, slots=True)
class Document:
    """One start document. `id` is as in its file's name: assertion 403 has 403a, 403b and 403c."""

    id: str
    section: str
    topic: str
    assertion: str
    mandatory: bool
    manual: bool
    start: str
    dependencies: tuple[str, ...]

    @property
    def files(self) -> tuple[str, ...]:
        return self.start, *self.dependencies


def cache() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(base) / "statechart" / "scxml-irp"


def locate(given: Path | None = None) -> Path:
    """The folder that was given, or else the one in the environment, or else the download."""
    named = given or os.environ.get(VARIABLE)
    folder = Path(named) if named else cache()
    if not (folder / MANIFEST).is_file():
        raise SuiteError(
            f"there is no {MANIFEST} in {folder}: run `python -m conformance --download`, "
            f"or name a copy of the W3C suite with --suite or {VARIABLE}"
        )
    return folder.resolve()


def parse(path: Path) -> etree._Element:
    parser = etree.XMLParser(resolve_entities="internal", no_network=True, remove_comments=True)
    try:
        return etree.fromstring(path.read_bytes(), parser)
    except (OSError, etree.XMLSyntaxError) as error:
        raise SuiteError(f"cannot read {path.name}: {error}") from None


def _attribute(element: etree._Element, name: str, form: re.Pattern[str]) -> str:
    value = element.get(name, "")
    if not form.fullmatch(value):
        raise SuiteError(f"{MANIFEST}:{element.sourceline}: {name}={value!r} cannot be used")
    return value


def read_manifest(folder: Path) -> list[Document]:
    documents = []
    for assertion in parse(folder / MANIFEST).iter("assert"):
        for test in assertion.iter("test"):
            dependencies = tuple(_attribute(dep, "uri", _URI) for dep in test.iter("dep"))
            for start in test.iter("start"):
                uri = _attribute(start, "uri", _URI)
                document = Document(
                    id=PurePosixPath(uri).stem.removeprefix("test"),
                    section=_attribute(assertion, "specnum", _SECTION),
                    topic=assertion.get("specid", "").removeprefix("#"),
                    assertion=" ".join((assertion.text or "").split()),
                    mandatory=test.get("conformance") == "mandatory",
                    manual=test.get("manual") == "true",
                    start=uri,
                    dependencies=dependencies,
                )
                documents.append(document)
    if not documents:
        raise SuiteError(f"{MANIFEST} lists no test")
    return documents


def download(url: str, progress: Callable[[list[str]], Iterable[str]] = iter) -> Path:
    """Fetch the manifest and all that it lists. The cache is replaced only once everything has arrived."""
    target = cache()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            folder = Path(scratch) / "suite"
            _fetch(url, MANIFEST, folder)
            for uri in progress(sorted({uri for d in read_manifest(folder) for uri in d.files})):
                _fetch(url, uri, folder)
            if target.exists():
                shutil.move(target, Path(scratch) / "old")
            folder.rename(target)
    except OSError as error:
        raise SuiteError(f"cannot write to {target}: {error}") from None
    return target


def _fetch(base: str, uri: str, folder: Path) -> None:
    url = f"{base.rstrip('/')}/{uri}"
    if not url.startswith(("http://", "https://")):
        raise SuiteError(f"{base!r} is not an http or https URL")
    try:
        request = urllib.request.Request(url, headers={"User-Agent": "statechart-conformance"})
        with urllib.request.urlopen(request, timeout=30) as response:
            content = response.read(_FILE_BYTES + 1)
            missing = response.length
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise SuiteError(f"cannot download {url}: {error}") from None
    if len(content) > _FILE_BYTES:
        raise SuiteError(f"{url} is larger than {_FILE_BYTES} bytes")
    if missing:
        raise SuiteError(f"cannot download {url}: the answer was cut short")
    (folder / uri).parent.mkdir(parents=True, exist_ok=True)
    (folder / uri).write_bytes(content)
