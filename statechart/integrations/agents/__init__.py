"""An instance's allowed events as tools for a language model, which chooses among them and owns no state."""

from statechart.integrations.agents._toolset import Result, Toolset

__all__ = ["Result", "Toolset"]
