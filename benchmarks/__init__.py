"""Speed and size, beside other engines. See docs/performance.md."""
