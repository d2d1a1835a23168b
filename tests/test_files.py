import os

from streamplg.files import write_whole


def test_a_link_is_followed_and_a_pipe_is_written_to_and_both_stay(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("model")
    write_whole(link, b"new")
    assert (link.is_symlink(), (tmp_path / "model").read_bytes()) == (True, b"new")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"new")
        assert (pipe.is_fifo(), reader.read()) == (True, b"new")
