"""`lockstep graph export`: names with their vectors, and the relations' parameters."""

import re

import numpy as np
import pytest

from integration.graph_models import OPERATORS, TAIL, Model

ESCAPES = {"\\": "\\", "t": "\t", "n": "\n", "r": "\r", "0": "\0"}
AWKWARD = [
    "two words",
    " padded ",
    "a\tb",
    "a\\tb",
    "a\r\nb",
    "ends\\",
    '"quoted"',
    "=1+1",
    "007",
    "NA",
    "",
    "nul\0",
]
AWKWARD += ["Zoë", "Zoe\u0308", "王", "👩\u200d🎨", "line\u2028separator", "x" * 300_000]


def read_table(path, labels=1):
    """Each line's first cells, unescaped, with the numbers after them."""
    *lines, rest = path.read_bytes().decode().split("\n")
    table = {}
    for cells in (line.split("\t") for line in lines):
        key = tuple(re.sub(r"\\(.)", lambda match: ESCAPES[match[1]], cell) for cell in cells[:labels])
        table[key] = np.array(cells[labels:], "f4")
    assert not rest and len(table) == len(lines)
    return table


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_array_equal(found[key], values)


def test_any_name_and_number_comes_back_exactly(lockstep, tmp_path):
    model, path = Model(dynamic=False, dimension=4096, users=150), tmp_path / "vectors.tsv"
    model.names["user"][: len(AWKWARD)] = AWKWARD
    model.vectors["user"][1, :6] = np.nan, np.inf, -np.inf, 1e-45, 3.4e38, 0
    lockstep("graph", "export", model.save(tmp_path, 2), "--output", path)
    pairs = (pair for kind, names in model.names.items() for pair in zip(names, model.vectors[kind]))
    assert_same(read_table(path), {(name,): vector for name, vector in pairs})


def test_one_type_with_its_global_vector_goes_to_standard_output(lockstep, tmp_path):
    model, path = Model(dynamic=False, global_emb=True), tmp_path / "items.tsv"
    path.write_text(lockstep("graph", "export", model.save(tmp_path, 3), "--type", "item").stdout)
    vectors = model.vectors["item"] + model.shifts["item"]
    assert_same(read_table(path), {(name,): vector for name, vector in zip(model.names["item"], vectors)})


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("operator", OPERATORS)
def test_relations_have_a_line_for_each_parameter(lockstep, tmp_path, operator, dynamic):
    model, path = Model(operator, dynamic=dynamic), tmp_path / "relations.tsv"
    model.relations[:2] = "part\tof", "né à"
    assert not lockstep("graph", "export", model.save(tmp_path), "--relations-output", path).stdout
    expected = {}
    for relation, sides in zip(model.relations, model.parameters):
        for side in (0, 1) if dynamic else (TAIL,):
            for name, values in sides[side].items():
                name += "s" if dynamic and name not in ("real", "imag") else ""
                shape = "x".join(map(str, values.shape))
                expected[relation, ["lhs", "rhs"][side], operator, name, shape] = values.ravel()
    assert_same(read_table(path, 5), expected)


def test_mixed_types_and_a_misleading_name_get_warnings(lockstep, tmp_path):
    export = "graph", "export", Model().save(tmp_path), "--output"
    notes = lockstep(*export, tmp_path / "vectors.npy").stderr
    assert "export each with --type" in notes and "ends in .npy" in notes
    assert not lockstep(*export, tmp_path / "vectors.tsv", "--type", "user").stderr


def test_a_failed_export_is_explained_and_nothing_is_lost(lockstep, tmp_path):
    checkpoint, output = Model().save(tmp_path, 2), tmp_path / "vectors.tsv"
    Model(users=60).save(tmp_path / "other", 2)
    output.write_text("before")

    def refusal(*arguments, to=output):
        content = to.read_bytes()
        message = lockstep("graph", "export", *arguments, "-o", to, status=2).stderr
        assert to.read_bytes() == content
        return message

    assert 'no entity type "town"; it has user, item' in refusal(checkpoint, "--type", "town")
    assert "counts 30 entities" in refusal(checkpoint, "--entities", tmp_path / "other/entities")
    assert "a file each" in refusal(checkpoint, "--relations-output", output)
    for precious in checkpoint / "embeddings_user_1.v1.h5", tmp_path / "entities/entity_names_item_0.json":
        assert precious.name in refusal(checkpoint, to=precious)
    (tmp_path / "entities/entity_names_item_1.json").write_text('["item 1", ')
    assert "entity_names_item_1.json" in refusal(checkpoint)
