import io
import logging

from sparkcart.cli.progress import announce, showing_progress

log = logging.getLogger("sparkcart")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(stream, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", stream)
    handlers = list(log.handlers)
    with showing_progress():
        announce("Reading")
        log.info("Growing", extra={"progress": ("Growing", 0.5)})
        log.warning("Left out [bold]x")
        log.warning("Left out [bold]x")
    assert log.handlers == handlers
    return stream.getvalue()


def test_a_terminal_gets_a_bar(monkeypatch):
    text = shown(Terminal(), monkeypatch)
    assert all(part in text for part in ("\x1b[", "Growing", "Left out [bold]x"))
    assert "INFO" not in text


def test_a_log_gets_lines_and_each_remark_once(monkeypatch):
    lines = [line.split(" ", 2)[2] for line in shown(io.StringIO(), monkeypatch).splitlines()]
    assert lines == ["INFO Reading", "INFO Growing", "WARNING Left out [bold]x"]
