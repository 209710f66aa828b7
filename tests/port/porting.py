"""Porting a few files that a test spells out."""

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
