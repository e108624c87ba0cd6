"""`lockstep data cat --shard`: a custom trainer's share of the rows."""

import json

import pytest

import arrow_tools

ROWS = 1003
WRITE = """
import sys, pyarrow as pa, pyarrow.parquet as pq
pq.write_table(pa.table({"id": range(int(sys.argv[2]))}), sys.argv[1], row_group_size=int(sys.argv[3]))
"""


@pytest.fixture(scope="module", params=["two row groups", "uneven files"])
def source(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    if request.param == "two row groups":
        arrow_tools.run(WRITE, folder / "rows.parquet", ROWS, 1000)
    else:
        for name, ids in {"a": range(2), "b": range(2, 990), "c": range(990, ROWS)}.items():
            (folder / f"{name}.csv").write_text("id,x\n" + "".join(f"{i},0.5\n" for i in ids))
    return folder


def ids_of(lockstep, path, *options):
    return [json.loads(line)["id"] for line in lockstep("data", "cat", path, *options).stdout.splitlines()]


@pytest.mark.parametrize("count", [1, 3, 7])
def test_shares_are_disjoint_complete_and_even(lockstep, source, count):
    shares = [ids_of(lockstep, source, f"--shard={rank}/{count}", "--seed=3") for rank in range(count)]
    assert sorted(sum(shares, [])) == list(range(ROWS))
    assert {len(share) for share in shares} <= {ROWS // count, ROWS // count + 1}
    assert all(sum(b == a + 1 for a, b in zip(share, share[1:])) < 10 for share in shares)


def test_seed_and_epoch_fix_the_share_and_its_order(lockstep, source):
    def share(seed, epoch):
        return ids_of(lockstep, source, "--shard", "1/2", "--seed", seed, "--epoch", epoch)

    assert share(1, 0) == share(1, 0)
    assert len({frozenset(share(*pair)) for pair in [(1, 0), (1, 1), (2, 0)]}) == 3


def test_without_them_a_share_is_in_stored_order(lockstep, source):
    assert ids_of(lockstep, source, "--shard", "1/2") == list(range(ROWS // 2, ROWS))
    assert ids_of(lockstep, source, "--shard", "1/2", "--limit", 2) == [501, 502]
    assert ids_of(lockstep, source, "--shard", "0/2000", "--epoch", 1) == []


def test_rows_that_overflow_the_buffer_are_still_mixed_and_complete(lockstep, tmp_path):
    rows = 9000
    (tmp_path / "wide.csv").write_text("id,text\n" + "".join(f"{i},{'x' * 10000}\n" for i in range(rows)))
    ids = ids_of(lockstep, tmp_path / "wide.csv", "--seed", 1)
    assert sorted(ids) == list(range(rows))
    assert {i * 4 // rows for i in ids[:200]} == {0, 1, 2, 3}


@pytest.mark.parametrize("shard", ["2/2", "1", "-1/2", "0/0", "a/b", "0/2/3"])
def test_a_bad_shard_is_refused(lockstep, tmp_path, shard):
    assert "R from 0 to N - 1" in lockstep("data", "cat", tmp_path, f"--shard={shard}", status=2).stderr
