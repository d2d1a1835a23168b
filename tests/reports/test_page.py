from html.parser import HTMLParser

from bokeh.models import Select

from streamplg.reports.page import Page, plot

NAME = "</script><img src=x> & $$a$$"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_text_stays_text_and_nothing_is_fetched():
    page, line = Page(NAME), plot("tick")
    line.line([0, 1], [1, 2], legend_label="data")
    for add in (page.heading, page.text, page.warning):
        add(NAME)
    page.table([NAME], [[NAME]])
    page.plots((NAME, line), ("", Select(options=[NAME])))
    parsed = Parsed(page.html())
    assert parsed.texts.count(NAME) == 8
    assert "img" not in parsed.tags
    assert not {"src", "href"} & parsed.attributes
