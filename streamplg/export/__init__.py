"""A filter or a controller as C99.

origin      the matrices that Python runs, as changes about the first sample's level
precision   how far float can be trusted
vectors     a short run of Python's, for the self-test
text        numbers and users' names as C
sources     the templates, filled in
"""

from streamplg.export.sources import CSources, export_c

__all__ = ["CSources", "export_c"]
