"""Results as people read them: tables of text, and self-contained HTML pages with Bokeh plots."""
