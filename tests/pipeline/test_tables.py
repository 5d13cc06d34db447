import numpy as np
import pandas as pd
import pytest
from running import ROOT

from kerneldro.pipeline.files import atomic
from kerneldro.pipeline.tables import read_table, write_table

TABLE = pd.DataFrame({"name": ["NA", "a,b", "é"], "risk": [0.1 + 0.2, 5e-324, np.nan]})


def test_a_table_comes_back_to_the_bit(tmp_path):
    write_table(TABLE, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), TABLE, check_exact=True)


@pytest.mark.parametrize("texts", [["1.1", "1.10"], ["007"], ["1e3"], ["true", "False"], ["nan"]])
def test_text_stays_text(tmp_path, texts):
    write_table(pd.DataFrame({"model": texts}), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv")["model"].tolist() == texts


def test_every_truncation_is_noticed(tmp_path):
    path = tmp_path / "t.csv"
    write_table(TABLE, path)
    whole = path.read_bytes()
    for length in range(len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"t\.csv is damaged.*Delete it"):
            read_table(path)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("a,table_rows,format_version\n1,1,2\n")
    with pytest.raises(ValueError, match="Upgrade kerneldro"):
        read_table(tmp_path / "t.csv")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def write_half():
        with atomic(tmp_path / "t.csv") as temporary:
            temporary.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(OSError, match=r"t\.csv: No space left"):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_format_1_opens_whole():
    paths = sorted((ROOT / "tests" / "data" / "format_1").glob("*.csv"))
    assert paths
    for path in paths:
        stored = pd.read_csv(path, float_precision="round_trip").iloc[:, :-2]
        pd.testing.assert_frame_equal(read_table(path), stored, check_exact=True)
