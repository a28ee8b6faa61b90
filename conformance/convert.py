"""Turns the suite's `.txml` originals, which belong to no data model, into charts."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from conformance.suite import Document, SuiteError, parse
from conformance.vocabulary import ATTRIBUTES, ELEMENTS, Markup, Rule

SCXML = "http://www.w3.org/2005/07/scxml"
CONF = "http://www.w3.org/2005/scxml-conformance"


def convert(path: Path, datamodel: str) -> bytes:
    """The chart for one original. Raises `SuiteError` on a `conf:` construct that is not understood."""
    root = parse(path)
    for element in list(root.iter(etree.Element)):
        try:
            if etree.QName(element).namespace == CONF:
                _expand(element, datamodel)
            else:
                _translate(element, datamodel)
        except ValueError as error:
            raise SuiteError(f"{path.name}:{element.sourceline}: {error}") from None
    root.set("datamodel", root.get("datamodel", datamodel))
    etree.cleanup_namespaces(root)
    return etree.tostring(root, encoding="utf-8", xml_declaration=True)


def write(document: Document, suite: Path, datamodel: str, folder: Path) -> Path:
    """Put a test's charts and other files in `folder`, in the suite's layout. Gives its start document."""
    written = []
    for uri in document.files:
        source, target = suite / uri, folder / uri
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".txml":
            target = target.with_suffix(".scxml")
            target.write_bytes(convert(source, datamodel))
        else:
            shutil.copyfile(source, target)
        written.append(target)
    return written[0]


def _fill(entry: Rule | Markup, datamodel: str, parts: Iterable[str]) -> str:
    template = entry.python if datamodel == "python" and entry.python is not None else entry.ecmascript
    return template.format(*parts)


def _translate(element: etree._Element, datamodel: str) -> None:
    for key, value in element.items():
        name = etree.QName(key)
        if name.namespace != CONF:
            continue
        rule = ATTRIBUTES.get(name.localname)
        if rule is None:
            raise ValueError(f"unknown attribute conf:{name.localname}")
        match = re.fullmatch(rule.form, value)
        if match is None:
            raise ValueError(f"unknown form of conf:{name.localname}: {value!r}")
        if rule.attribute in element.attrib:
            raise ValueError(f"conf:{name.localname} would replace {rule.attribute}")
        del element.attrib[key]
        element.set(rule.attribute, _fill(rule, datamodel, match.groups()))


def _expand(element: etree._Element, datamodel: str) -> None:
    name, parent = etree.QName(element).localname, element.getparent()
    markup = ELEMENTS.get(name)
    if markup is None or parent is None:
        raise ValueError(f"unknown element <conf:{name}>")
    parts = [element.get(attribute, "") for attribute in markup.attributes]
    extra = len(element.attrib) > len(parts) or len(element) or (element.text or "").strip()
    if extra or not all(re.fullmatch(r"\w+", part) for part in parts):
        raise ValueError(f"unknown form of <conf:{name}>")
    holder = etree.fromstring(f'<holder xmlns="{SCXML}">{_fill(markup, datamodel, parts)}</holder>')
    if len(holder):
        holder[0].tail = element.tail
        parent.replace(element, holder[0])
    else:
        element.tail = (holder.text or "") + (element.tail or "")
        element.tag = "expanded"  # so that no sibling of the same name goes with it
        etree.strip_elements(parent, element.tag, with_tail=False)
