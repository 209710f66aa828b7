"""Porting a few files that a test spells out."""

import re

from any3d.port.porter import port


def ported(files):
    """All the files after porting, as text, and the remarks. It also checks that a second run changes nothing."""
    files = {"kernel.cu": files} if isinstance(files, str) else files
    given = {path: text.encode() for path, text in files.items()}
    result = port(given)
    again = port(given | result.files)
    assert not again.files and again.remarks == result.remarks_after
    return {path: data.decode() for path, data in (given | result.files).items()}, result.remarks


def write_ported(folder, files):
    """Ports files in which nothing is unsafe, and writes them into the folder."""
    texts, remarks = ported(files)
    assert not [remark for remark in remarks if remark.is_unsafe]
    for path, text in texts.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def assert_marked(files):
    """A line that must be reported ends in `//!` and a part of the reason. `//?` marks a note."""
    marks = [
        (path, number, match[1] == "!", match[2])
        for path, text in sorted(files.items())
        for number, line in enumerate(text.splitlines(), 1)
        if (match := re.search(r"//([!?]) (.*)", line))
    ]
    remarks = ported(files)[1]
    assert [(remark.path, remark.line, remark.is_unsafe) for remark in remarks] == [mark[:3] for mark in marks]
    assert all(mark[3] in remark.reason for mark, remark in zip(marks, remarks, strict=True))
