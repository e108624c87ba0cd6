"""`lockstep predict` for graphs, against numpy."""

import csv
import io
import json

import numpy as np
import pytest

from integration.graph_models import HEAD, TAIL, Model, compare


def predict(lockstep, *arguments):
    return [json.loads(line) for line in lockstep("predict", *arguments, "--json").stdout.splitlines()]


def completions(model, number, query, top, known=()):
    anchor, relation, replaced = query
    scores = model.scores(*query)
    edges = [
        (anchor, relation, end) if replaced == TAIL else (end, relation, anchor) for end in range(len(scores))
    ]
    best = [end for end in np.argsort(-scores) if edges[end] not in known][:top]
    return [
        {
            "query": number,
            "rank": rank,
            **dict(zip(["head", "relation", "tail"], model.spell(edges[end]))),
            "score": pytest.approx(scores[end], abs=1e-4),
        }
        for rank, end in enumerate(best, 1)
    ]


@pytest.mark.parametrize(
    "operator, comparator, dynamic", [("complex_diagonal", "dot", True), ("affine", "l2", False)]
)
def test_a_file_of_queries_is_answered_in_order(lockstep, tmp_path, operator, comparator, dynamic):
    model = Model(operator, comparator, dynamic, users=1200, bias=True)
    known = model.draw_edges(4000)
    checkpoint = model.save(tmp_path, 3)
    lines, expected, true = [], [], set(known)
    for number, edge in enumerate(known[:40] + known[:6], 1):
        replaced, names = number % 2, list(model.spell(edge))
        names[2 * replaced] = "?" if number % 3 else ""
        lines.append("\t".join(names) + "\n")
        expected += completions(model, number, (edge[2 - 2 * replaced], edge[1], replaced), 12, true)
    (tmp_path / "queries.tsv").write_text("".join(lines))
    options = ["--data", tmp_path / "queries.tsv", "--known", model.write_list(tmp_path / "known.tsv", known)]
    found = predict(lockstep, checkpoint, *options, "--top", 12)
    assert found == expected
    assert predict(lockstep, checkpoint, *options, "--top", 12, "--memory", "64Ki") == found


def test_one_query_by_flags(lockstep, tmp_path):
    model = Model()
    checkpoint = model.save(tmp_path, 2)
    tails = predict(lockstep, checkpoint, "--head", "user 3", "--relation", "r1")
    assert tails == completions(model, 1, (3, 1, TAIL), 10)
    heads = predict(lockstep, checkpoint, "--tail", "item 5", "--relation", "r2", "--top", 1000)
    assert heads == completions(model, 1, (5, 2, HEAD), 70)


@pytest.mark.parametrize(
    "comparator, nearness, options", [("dot", "cos", []), ("cos", "l2", ["--comparator", "l2"])]
)
def test_neighbours_are_of_the_same_type(lockstep, tmp_path, comparator, nearness, options):
    model = Model("diagonal", comparator, dynamic=False, bias=True, global_emb=True)
    checkpoint, expected = model.save(tmp_path, 2), []
    for kind, number in [("tag", 2), ("user", 69), ("item", 0)]:
        vectors = model.looked_up(kind)[:, 1:]
        scores = compare(nearness, vectors[number], vectors)
        expected += [
            (f"{kind} {number}", f"{kind} {other}", pytest.approx(scores[other], abs=1e-4))
            for other in np.argsort(-scores)[1:11]
        ]
    found = predict(
        lockstep, checkpoint, *options, *(f"--neighbours={n}" for n in ["tag 2", "user 69", "item 0"])
    )
    assert [(row["entity"], row["neighbour"], row["score"]) for row in found] == expected
    (tmp_path / "names.txt").write_text("\ufefftag 2\r\nuser 69\r  \n\nitem 0")
    assert predict(lockstep, checkpoint, *options, "--neighbours-from", tmp_path / "names.txt") == found


def test_names_stay_text_in_csv_and_exact_in_json_lines(lockstep, tmp_path):
    model = Model(dynamic=False)
    odd = ["=1+1", 'a,"b"', "two\nlines", "007", "", "王", "?", "nul\0"]
    model.names["tag"][1:] = odd
    query = [model.save(tmp_path), "--neighbours", "tag 0"]
    lockstep("predict", *query, "-o", tmp_path / "near.jsonl")
    rows = map(json.loads, (tmp_path / "near.jsonl").read_text().splitlines())
    assert sorted(row["neighbour"] for row in rows) == sorted(odd)
    table = csv.DictReader(io.StringIO(lockstep("predict", *query).stdout))
    assert table.fieldnames == ["query", "rank", "entity", "neighbour", "score"]
    assert sorted(row["neighbour"] for row in table) == sorted(["'=1+1", *odd[1:]])


def test_bad_queries_are_explained_and_nothing_is_lost(lockstep, tmp_path):
    model = Model(dynamic=False)
    model.names["user"][0] = model.names["item"][0] = "twin"
    checkpoint, output = model.save(tmp_path), tmp_path / "out.csv"
    (tmp_path / "unknown.tsv").write_text("user 1\tr0\t?\nnobody\tr0\t?\nuser 2\tr0\t?\n")
    (tmp_path / "closed.tsv").write_text("user 1\tr0\t?\nuser 1\tr0\titem 1\n")
    output.write_text("before")
    for options, cause in [
        (["--neighbours", "nobody"], 'the model has no entity "nobody"'),
        (["--neighbours", "twin"], "choose with --type"),
        (["--neighbours", "twin", "--type", "town"], 'no entity type "town"'),
        (["--head", "item 1", "--relation", "r0"], 'no entity "item 1" of the type "user"'),
        (["--head", "user 1", "--relation", "r9"], 'no relation "r9"'),
        (["--head", "user 1"], "name one with --relation"),
        (["--head", "user 1", "--tail", "item 1"], "give one of"),
        (["--data", tmp_path / "unknown.tsv"], 'unknown.tsv: query 2: the model has no entity "nobody"'),
        (["--data", tmp_path / "closed.tsv"], "line 2"),
        (["--neighbours", "user 1", "--probabilities"], "--probabilities"),
    ]:
        assert cause in lockstep("predict", checkpoint, *options, "-o", output, status=2).stderr
        assert output.read_text() == "before"
    known = model.write_list(tmp_path / "known.tsv", [(1, 0, 1)])
    for precious in checkpoint / "model.v1.h5", known:
        content = precious.read_bytes()
        lockstep(
            "predict",
            checkpoint,
            "--head",
            "user 1",
            "--relation",
            "r0",
            "--known",
            known,
            "-o",
            precious,
            status=2,
        )
        assert precious.read_bytes() == content
    near = predict(lockstep, checkpoint, "--neighbours", "twin", "--type", "item", "--top", 1)
    assert near[0]["neighbour"].startswith("item")
