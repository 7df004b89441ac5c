import numpy as np
import pytest

from sassmith.cli.kernel_arguments import read_argument
from sassmith.diagnostics import SassmithError


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("i32:-7", np.int32(-7)),
        ("u32:0xffffffff", np.uint32(2**32 - 1)),
        ("f32:2", np.float32(2)),
        ("010", 10),
        ("1e3", 1000.0),
        ("bytes:00ff", b"\x00\xff"),
        ("f16[2,3]", np.zeros((2, 3), np.float16)),
    ],
)
def test_a_word_becomes_a_value_of_its_type(word, expected):
    assert repr(read_argument(word)) == repr(expected)


def test_a_file_holds_an_array_or_one_record(tmp_path):
    record = np.array((1, 2.5), dtype="i4, f4")
    np.save(tmp_path / "array.npy", np.arange(3))
    np.save(tmp_path / "record.npy", record)
    assert read_argument(str(tmp_path / "array.npy")).tolist() == [0, 1, 2]
    read = read_argument(str(tmp_path / "record.npy"))
    assert (type(read), read.tobytes()) == (np.void, record.tobytes())


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("i8:200", "i8 cannot hold"),
        ("i32:1.5", "cannot read the argument"),
        ("int:1", "such as i32:7"),
        ("f32[99999999999,99999999999]", "argument"),
        ("absent.npy", "absent.npy: error: cannot read"),
        ("empty.npy", "empty.npy: error: not an array"),
    ],
)
def test_a_bad_word_is_refused(monkeypatch, tmp_path, word, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.npy").touch()
    with pytest.raises(SassmithError, match=expected):
        read_argument(word)
