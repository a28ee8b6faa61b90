"""Files as people save them, the files that a chart names, and the limits on both."""

import logging
import os
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statechart
from statechart import ChartError, Limits, SnapshotError, UsageError
from tests.helpers import chart, scxml

NAMESPACE = ' xmlns="http://www.w3.org/2005/07/scxml"'
CLEAN = f"""<scxml{NAMESPACE} version="1.0" datamodel="python" initial="café.open-1">
  <datamodel><data id="price" expr="'5 £'"/></datamodel>
  <script>
    def large(n):
        return n > 1
  </script>
  <state id="other"/>
  <state id="café.open-1">
    <transition event="pay settle" cond="large(2) and price" target="réglé"/>
  </state>
  <final id="réglé"/>
</scxml>
"""


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{CLEAN}'


def prefixed(text):
    return text.replace("</", "\0").replace("<", "<s:").replace("\0", "</s:").replace("xmlns", "xmlns:s")


VARIANTS = {
    "utf-8": CLEAN.encode(),
    "utf-8 with a BOM": declared("UTF-8").encode("utf-8-sig"),
    "latin-1": declared("ISO-8859-1").encode("latin-1"),
    "cp1252": (declared("windows-1252") + "<!-- € -->").encode("cp1252"),
    "utf-32": declared("UTF-32").encode("utf-32"),
    "utf-8 that says utf-16": declared("utf-16").encode(),
    "a BOM against the declaration": declared("ISO-8859-1").encode("utf-8-sig"),
    **{
        f"{codec}, {len(bom)} BOM, saying {name}, after {lead!r}": (
            bom + lead + (declared(name) if name else CLEAN)
        ).encode(codec)
        for codec in ("utf-16-le", "utf-16-be")
        for bom in ("\ufeff", "")
        for name in ("UTF-16", "UTF-8", None)
        for lead in ("", "\r\n")
    },
    **{f"str that says {name}": declared(name) for name in ("UTF-8", "UTF-16", "ISO-8859-1")},
    "str with a BOM": "\ufeff" + declared("UTF-8"),
    "CRLF": declared("UTF-8").replace("\n", "\r\n").encode(),
    "CR": declared("UTF-8").replace("\n", "\r").encode(),
    "blank lines first": "\n\n   " + declared("UTF-8"),
    "blank lines before latin-1": ("\n \n" + declared("latin1")).encode("latin-1"),
    "a prefix": prefixed(CLEAN),
    "no namespace": CLEAN.replace(NAMESPACE, ""),
    "no version": CLEAN.replace(' version="1.0"', ""),
    "padded values": CLEAN.replace('="', '=" ').replace('"/>', '  "/>').replace('" http', '"http'),
    "wrapped values": CLEAN.replace("pay settle", "pay\n\t settle").replace(" and ", "\n      and "),
    "a line break that an editor escaped": CLEAN.replace(" and ", "&#10;   and "),
    "comments": CLEAN.replace("n > 1", "n <!-- why --> > 1").replace("<final", "<!-- x --><?pi x?><final"),
    "CDATA": CLEAN.replace("<script>", "<script><![CDATA[").replace("</script>", "]]></script>"),
    "tabs": CLEAN.replace("    ", "\t"),
    "an entity": '<!DOCTYPE scxml [<!ENTITY paid "réglé">]>' + CLEAN.replace('"réglé"', '"&paid;"'),
    "layout data": CLEAN.replace(
        '<transition event="pay',
        '<q:at xmlns:q="urn:q"><state/></q:at><transition xmlns:q="urn:q" q:x="1" event="pay',
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_is_the_same_chart_as_the_clean_file(name, tmp_path):
    source = VARIANTS[name]
    if isinstance(source, bytes):
        (tmp_path / "c.scxml").write_bytes(source)
    loaded = statechart.load(tmp_path / "c.scxml") if isinstance(source, bytes) else statechart.loads(source)
    assert not loaded.warnings
    machine = loaded.restore(statechart.loads(CLEAN).start().snapshot())
    assert machine.send("settle")
    assert (machine.states, loaded.start().data) == ({"réglé"}, {"price": "5 £"})


@pytest.mark.parametrize(
    ("datamodel", "one", "other"),
    [
        ("python", "x = 'a b'", "x = 'a  b'"),
        ("python", "\nif 0:\n  x = 1\n  y = 2", "\nif 0:\n  x = 1\ny = 2"),
        ("ecmascript", "// x\nvar x = 1", "// x var x = 1"),
    ],
)
def test_space_that_has_a_meaning_makes_another_chart(datamodel, one, other):
    first, second = (chart(f"<script>{text}</script><state/>", datamodel) for text in (one, other))
    with pytest.raises(SnapshotError, match="another chart"):
        second.restore(first.start().snapshot())


def test_an_undeclared_legacy_encoding_is_refused_at_its_line():
    with pytest.raises(ChartError, match=r":2: error: the byte 0xa3") as caught:
        statechart.loads(CLEAN.replace("é", "e").encode("cp1252"))
    assert "windows-1252" in caught.value.problems[0].hint


@settings(max_examples=150)
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.binary(max_size=4))
def test_damage_raises_only_chart_errors(position, length, junk):
    raw = CLEAN.encode()
    try:
        assert statechart.loads(raw[:position] + junk + raw[position + length :]).name == "chart"
    except ChartError as error:
        assert all(problem.line >= 1 for problem in error.problems)


@pytest.mark.parametrize(
    "doctype",
    [
        '[<!ENTITY e SYSTEM "{uri}">]',
        '[<!ENTITY % p SYSTEM "{uri}"> %p;]',
        'SYSTEM "{uri}"',
        '[<!ENTITY e "&e;">]',
        '[<!ENTITY a0 "ha">'
        + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(10))
        + '<!ENTITY e "&a10;">]',
    ],
)
@pytest.mark.parametrize("use", ['<data id="x">&e;</data>', '<data id="x" expr="&e;"/>'])
@pytest.mark.parametrize("limits", [None, Limits(chart_depth=500)])
def test_external_entities_and_blow_ups_are_refused(tmp_path, doctype, use, limits):
    private = tmp_path / "private"
    private.write_text('<!ENTITY e "1234">')
    source = f"<!DOCTYPE scxml {doctype.format(uri=private.as_uri())}>"
    with pytest.raises(ChartError, match="refused"):
        statechart.loads(source + scxml(f"<datamodel>{use}</datamodel><state/>"), limits=limits)


USES = [
    '<datamodel><data id="x" src="{}"/></datamodel><state/>',
    '<script src="{}"/><state/>',
    '<state><invoke src="{}"/></state>',
]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "src",
    [
        "../private",
        "a/../../private",
        "..\\private",
        "%2e%2e/private",
        "file:../private",
        "link",
        "{}",
        "file://{}",
    ],
)
def test_a_src_outside_the_folder_is_refused(tmp_path, use, src):
    private, folder = tmp_path / "private", tmp_path / "charts"
    private.write_text("1234")
    folder.mkdir()
    (folder / "link").symlink_to(private)
    with pytest.raises(ChartError, match="outside the chart's folder"):
        chart(use.format(src.format(private)), folder=folder, trusted=True)


@pytest.mark.parametrize("use", USES)
def test_a_url_is_refused(use):
    with pytest.raises(ChartError, match="no network"):
        chart(use.format("https://example.invalid/x"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_at_load_and_kept(tmp_path, encoding):
    (tmp_path / "sub dir").mkdir()
    files = {tmp_path / "sub dir/x.json": '{"é": 1}', tmp_path / "s.py": "y = 2\r\nz = 3\r\n"}
    for path, text in files.items():
        path.write_bytes(text.encode(encoding))
    body = '<datamodel><data id="x" src="file:sub%20dir/x.json"/></datamodel><script src="./s.py"/><state/>'
    loaded = chart(body, folder=tmp_path)
    for path in files:
        path.unlink()
    assert loaded.start().data == {"x": {"é": 1}, "y": 2, "z": 3}


def test_a_missing_script_is_an_error_and_missing_data_waits(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ChartError, match="no file 'pipe'"):
        chart(USES[1].format("pipe"), folder=tmp_path)
    loaded = chart(USES[0].format("x.json"))
    assert "folder=" in loaded.warnings[0].message
    assert loaded.start().first_step.errors


def test_problems_in_an_invoked_file_name_that_file(tmp_path):
    (tmp_path / "main.scxml").write_text(scxml(USES[2].format("child.scxml")))
    (tmp_path / "child.scxml").write_text(scxml('\n<state><transition target="b"/></state>'))
    with pytest.raises(ChartError) as caught:
        statechart.load(tmp_path / "main.scxml")
    assert [(p.file, p.line) for p in caught.value.problems] == [(str(tmp_path / "child.scxml"), 2)]
    assert pickle.loads(pickle.dumps(caught.value)).problems == caught.value.problems


def nested(levels):
    return "<state>" * (levels - 1) + '<state id="deepest"/>' + "</state>" * (levels - 1)


def test_the_depth_limit():
    assert chart(nested(200)).start().states == {"deepest"}
    assert chart(nested(300), limits=Limits(chart_depth=300)).start().states == {"deepest"}
    for levels in (201, 100_000):
        with pytest.raises(ChartError, match="chart_depth=200"):
            chart(nested(levels))


def test_the_depth_limit_holds_for_actions():
    actions = '<if cond="true">' * 201 + "</if>" * 201
    with pytest.raises(ChartError, match="chart_depth=200"):
        chart(f"<state><onentry>{actions}</onentry></state>")


def test_the_size_limit(tmp_path):
    with pytest.raises(ChartError, match="chart_bytes"):
        chart("<state/>" + " " * 11_000_000)
    (tmp_path / "big").write_text("1" * 2000)
    with pytest.raises(ChartError, match="chart_bytes=1000"):
        statechart.load(tmp_path / "big", limits=Limits(chart_bytes=1e3))
    with pytest.raises(ChartError, match="chart_bytes=1000"):
        chart(USES[0].format("big"), folder=tmp_path, limits=Limits(chart_bytes=1000))


@pytest.mark.parametrize("value", [0, -1, 1.5, True, "5", None, float("nan"), float("inf")])
def test_a_limit_is_a_positive_whole_number(value):
    with pytest.raises(UsageError, match="microsteps"):
        Limits(microsteps=value)


@pytest.mark.parametrize(
    "options",
    [
        {"missing_guard": "strict"},
        {"limits": {"microsteps": 1}},
        {"functions": [len]},
        {"functions": {"f": 1}},
        {"functions": {"In": len}},
    ],
)
def test_bad_options(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        chart("<state/>", **options)


def test_the_wrong_kind_of_source(tmp_path):
    with pytest.raises(ChartError, match=r"use loads\(\)"):
        statechart.load(CLEAN)
    with pytest.raises(UsageError, match=r"use load\(\)"):
        statechart.loads(tmp_path)
    with pytest.raises(UsageError, match="takes a path"):
        statechart.load(None)
    for path in (tmp_path, tmp_path / "absent.scxml"):
        with pytest.raises(ChartError, match="cannot read"):
            statechart.load(path)


def test_the_name_is_the_attribute_or_the_file(tmp_path):
    (tmp_path / "order.scxml").write_text(CLEAN, encoding="utf-8")
    assert statechart.load(tmp_path / "order.scxml").name == "order"
    assert chart("<state/>", attributes='name="pay"').name == "pay"


def test_warnings_are_logged(caplog):
    with caplog.at_level(logging.WARNING):
        chart('<state colour="red"/>')
    assert "unknown attribute 'colour'" in caplog.text


@pytest.mark.parametrize("clock", [None, 5.0, lambda: "noon", lambda: float("nan"), lambda: None])
def test_a_clock_must_give_seconds(clock):
    loaded = statechart.loads("<scxml><state/></scxml>")
    with pytest.raises(statechart.UsageError, match="epoch seconds"):
        loaded.start(clock=clock)
    with pytest.raises(statechart.UsageError, match="epoch seconds"):
        loaded.restore(loaded.start().snapshot(), clock=clock)


def test_a_folder_must_be_a_path():
    with pytest.raises(statechart.UsageError, match="folder must be a path"):
        statechart.loads("<scxml><state/></scxml>", folder=1)
