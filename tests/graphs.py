"""Learnable graphs of any size, and a reader of imported folders.

Entities come in groups of `group`. Relation r leads from a group to the r-th after it, and the tail is any
member of that one. So a model that has learnt the groups ranks a held-out tail among the first `group`, and
one that has not, anywhere: see `chance_mrr`.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

BLOCK = 1 << 19


def blocks(edges: int, entities: int, relations: int = 4, group: int = 8, seed: int = 0) -> Iterator[Any]:
    """Arrays of (head, relation, tail). Heads take turns, so with enough edges every entity has one."""
    random = np.random.default_rng(seed)
    groups = -(-entities // group)
    for first in range(0, edges, BLOCK):
        heads = random.permutation(np.arange(first, min(edges, first + BLOCK)) % entities)
        kinds = random.integers(relations, size=len(heads))
        starts = (heads // group + kinds) % groups * group
        tails = starts + random.integers(group, size=len(heads)) % np.minimum(group, entities - starts)
        yield np.stack([heads, kinds, tails], axis=1)


def triples(edges: int, entities: int, relations: int = 4, group: int = 8, seed: int = 0) -> Any:
    return np.concatenate(list(blocks(edges, entities, relations, group, seed)))


def chance_mrr(entities: int) -> float:
    return float(np.log(entities) + 0.58) / entities


def name(entity: int, letter: str = "e") -> str:
    return f"{letter}{entity:08d}"


def relation_name(relation: int) -> str:
    return f"r{relation:04d}"


def lines(block: Any, letters: str = "ee", with_relations: bool = True) -> bytes:
    """As TSV, with the names of `name` and `relation_name`."""
    fours = np.array([b"%04d" % number for number in range(10000)]).view("u4")
    layout = "S1,u4,u4,S2,u4,S2,u4,u4,S1"
    out = np.empty(len(block), layout)
    out["f0"], out["f3"], out["f5"], out["f8"] = letters[0], "\tr", "\t" + letters[1], "\n"
    out["f1"], out["f2"] = fours[block[:, 0] // 10000], fours[block[:, 0] % 10000]
    out["f6"], out["f7"] = fours[block[:, 2] // 10000], fours[block[:, 2] % 10000]
    out["f4"] = fours[block[:, 1]]
    text = out.view("u1").reshape(len(block), out.itemsize)
    return bytes((text if with_relations else np.delete(text, slice(9, 15), axis=1)).tobytes())


def write_list(
    path: Path, edges: int, entities: int, relations: int = 4, group: int = 8, seed: int = 0
) -> Path:
    """In bounded memory. With no relations it has two columns."""
    with open(path, "wb") as file:
        for block in blocks(edges, entities, max(relations, 1), group, seed):
            file.write(lines(block, with_relations=relations > 0))
    return path


def write_splits(
    folder: Path,
    edges: int = 6000,
    entities: int = 400,
    relations: int = 4,
    group: int = 8,
    held_out: int = 200,
    seed: int = 0,
) -> dict[str, Path]:
    """train.tsv, validation.tsv and test.tsv. The last two have up to `held_out` edges, none in train."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {split: folder / f"{split}.tsv" for split in ("train", "validation", "test")}
    kinds, random = max(relations, 1), np.random.default_rng(seed)
    drawn = triples(max(2 * held_out, min(entities, BLOCK)), entities, kinds, group, seed + 1)
    held = random.permutation(np.unique(drawn[: 2 * held_out], axis=0))
    paths["validation"].write_bytes(lines(held[::2], with_relations=relations > 0))
    paths["test"].write_bytes(lines(held[1::2], with_relations=relations > 0))
    weights = np.array([entities * kinds, entities, 1])
    with open(paths["train"], "wb") as file:
        for block in blocks(edges, entities, kinds, group, seed):
            kept = block[~np.isin(block @ weights, held @ weights)]
            file.write(lines(kept, with_relations=relations > 0))
    return paths


def write_typed(
    path: Path, edges: int = 6000, users: int = 400, items: int = 80, seed: int = 0
) -> dict[str, Any]:
    """Users follow users (r0000) and buy items (r0001), by groups. Returns those keys of a PBG config."""
    follows = triples(edges // 2, users, 1, 8, seed)
    buys = triples(edges - edges // 2, users, 1, 8, seed + 1)
    buys[:, 1], buys[:, 2] = 1, buys[:, 2] * items // users
    path.write_bytes(lines(follows, "uu") + lines(buys, "ui"))
    return {
        "entities": {"user": {"num_partitions": 2}, "item": {"num_partitions": 1}},
        "relations": [
            {"name": relation_name(0), "lhs": "user", "rhs": "user", "operator": "none"},
            {"name": relation_name(1), "lhs": "user", "rhs": "item", "operator": "translation"},
        ],
        "dynamic_relations": False,
    }


def read_names(folder: Path, kind: str = "all") -> list[list[str]]:
    """Each partition's, from an entity folder."""
    count = len(list(folder.glob(f"entity_count_{kind}_*.txt")))
    return [json.loads((folder / f"entity_names_{kind}_{part}.json").read_bytes()) for part in range(count)]


def read_buckets(folder: Path) -> dict[tuple[int, int], dict[str, Any]]:
    import h5py

    buckets = {}
    for path in sorted(folder.glob("edges_*.h5")):
        _, left, right = path.stem.split("_")
        with h5py.File(path, "r") as file:
            assert file.attrs["format_version"] == 1
            buckets[int(left), int(right)] = {key: file[key][...] for key in file}
    return buckets


def read_edges(folder: Path, split: str = "train") -> list[tuple[Any, ...]]:
    """(head, relation, tail) by name, and the weight if there is one, from an imported folder."""
    graph = json.loads((folder / "graph.json").read_bytes())
    names = {kind: read_names(folder / "entities", kind) for kind in graph["entities"]}
    relations = graph["relations"]
    if graph["dynamic_relations"]:
        dynamic = json.loads((folder / "entities/dynamic_rel_names.json").read_bytes())
        relations = [{**relations[0], "name": spelt} for spelt in dynamic]
    edges = []
    for (left, right), bucket in read_buckets(folder / split).items():
        columns = [bucket[key].tolist() for key in ("lhs", "rel", "rhs", "weight") if key in bucket]
        for head, number, tail, *weight in zip(*columns):
            relation = relations[number]
            heads, tails = names[relation["lhs"]], names[relation["rhs"]]
            ends = heads[left % len(heads)][head], tails[right % len(tails)][tail]
            edges.append((ends[0], relation["name"], ends[1], *weight))
    return edges
