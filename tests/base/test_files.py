import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_klaus.base.files import replacing

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes and pipes")


def test_a_write_that_breaks_off_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "report.xml").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(found.name, found.read_bytes()) for found in tmp_path.iterdir()] == [("report.xml", b"old")]


@posix_only
def test_a_link_stays_and_its_target_keeps_its_mode(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink() and target.read_bytes() == b"new" and stat.S_IMODE(target.stat().st_mode) == 0o600


@posix_only
def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_bytes)
        with replacing(pipe) as file:
            file.write(b"new")
    assert read.result() == b"new" and pipe.is_fifo()
