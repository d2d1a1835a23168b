"""The arithmetic of a PSIM: `layout` names its memory, `stream` filters, and `leader` learns."""
