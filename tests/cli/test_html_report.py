import pytest

import trajcode as tc
from trajcode.cli.html_report import HtmlReport


def test_text_stays_text_and_plots_are_inline(tmp_path):
    path, text = tmp_path / "page.html", '<script>"&'
    page = HtmlReport(text, path)
    page.heading(text)
    page.text(text)
    page.table([text], [[text]], "l")
    with page.plot(text, text, text) as axes:
        axes.plot([0, 1], label=text)
    page.write()
    written = path.read_text(encoding="utf-8")
    assert "<script" not in written
    assert written.count("&lt;script&gt;&quot;&amp;") == 9
    assert written.count('src="data:image/svg+xml;base64,') == written.count("src=") == 1
    with pytest.raises(tc.InputError, match="exists"):
        HtmlReport("again", path)
