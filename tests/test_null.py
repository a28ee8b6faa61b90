"""The null data model."""

import pytest

from tests.helpers import chart


@pytest.mark.parametrize(
    ("cond", "taken"),
    [
        ("In(b.1)", True),
        ("In('b.1')", True),
        ("In( &quot;p&quot; )", True),
        ("In(z)", False),
        ("In(no)", False),
    ],
)
def test_in(cond, taken):
    body = f"""<parallel id="p"><state><transition event="e" cond="{cond}" target="z"/></state>
      <state id="b.1"/></parallel><state id="z"/>"""
    loaded = chart(body, "null")
    step = loaded.restore(loaded.start().snapshot()).send("e", {"ignored": 1})
    assert (bool(step), step.errors, loaded.warnings) == (taken, (), ())


@pytest.mark.parametrize(
    "action",
    [
        '<assign location="x" expr="1"/>',
        "<script>x</script>",
        '<log expr="1"/>',
        '<foreach array="x" item="i"/>',
    ],
)
def test_anything_else_is_an_error(action):
    loaded = chart(f"<state><onentry>{action}</onentry></state>", "null")
    machine = loaded.start()
    assert loaded.warnings
    assert "no data" in str(machine.first_step.errors[0])
    assert machine.data == {}


def test_a_quoted_string_and_inline_content_stand_for_themselves():
    body = """<final><onentry><log label="l" expr="'hi'"/></onentry>
      <donedata><content>{"a": 1}</content></donedata></final>"""
    machine = chart(body, "null").start()
    assert (machine.first_step.logs, machine.output) == ((("l", "hi"),), {"a": 1})
