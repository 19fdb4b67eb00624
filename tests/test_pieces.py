import numpy as np
import pytest

from gee_agb.errors import OutputError
from gee_agb.parallel import checkpoint, checkpointed, run_tasks


def test_results_keep_their_order_and_an_error_stops_the_rest():
    assert run_tasks("", range(50), lambda n: n * n, threads=4) == [n * n for n in range(50)]
    started = []
    with pytest.raises(ZeroDivisionError):
        run_tasks("", range(50), lambda n: started.append(n) or 1 / (n - 3), threads=1)
    assert started == [0, 1, 2, 3]


def test_an_index_error_in_the_work_is_not_taken_for_the_end_of_it():
    with pytest.raises(IndexError):
        run_tasks("", [0, 1], lambda n: [][n], threads=2)


def test_a_refused_second_run_leaves_the_first_its_folder_and_lock(tmp_path):
    with checkpoint(tmp_path / "parts", "job") as folder:
        for _ in range(2):
            with (
                pytest.raises(OutputError, match="Another run"),
                checkpoint(tmp_path / "parts", "job"),
            ):
                pass
        assert folder.is_dir()
    assert not list(tmp_path.iterdir())


def test_a_kept_piece_is_made_once(tmp_path):
    made = iter([np.arange(3), np.arange(5)])
    assert [len(checkpointed(tmp_path, name, made.__next__)) for name in "aaba"] == [3, 3, 5, 3]
