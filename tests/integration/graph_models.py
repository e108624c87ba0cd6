"""Random graph models, saved in PyTorch-BigGraph's layout, and their scores and ranks by plain numpy."""

import json
from collections import defaultdict

import h5py
import numpy as np

OPERATORS = ["none", "translation", "diagonal", "complex_diagonal", "linear", "affine"]
COMPARATORS = ["dot", "cos", "l2", "squared_l2"]
HEAD, TAIL = 0, 1


def draw_parameters(operator, dimension, random):
    shapes = {
        "none": {},
        "translation": {"translation": [dimension]},
        "diagonal": {"diagonal": [dimension]},
        "complex_diagonal": {"real": [dimension // 2], "imag": [dimension // 2]},
        "linear": {"linear_transformation": [dimension] * 2},
        "affine": {"linear_transformation": [dimension] * 2, "translation": [dimension]},
    }
    return {name: random.normal(size=shape).astype("f4") for name, shape in shapes[operator].items()}


def operate(parameters, x):
    if "real" in parameters:
        real, imaginary = np.split(x, 2, axis=-1)
        product = (real + 1j * imaginary) * (parameters["real"] + 1j * parameters["imag"])
        return np.concatenate([product.real, product.imag], axis=-1)
    if "linear_transformation" in parameters:
        # BLAS rounds a row by its place, which would break ties.
        x = np.einsum("...k,jk->...j", x, parameters["linear_transformation"].astype(float))
    return x * parameters.get("diagonal", 1) + parameters.get("translation", 0)


def compare(comparator, one, many):
    if comparator == "dot":
        return (many * one).sum(axis=1)
    if comparator == "cos":
        return (many * one).sum(axis=1) / np.linalg.norm(many, axis=1) / np.linalg.norm(one)
    squares = ((many - one) ** 2).sum(axis=1)
    return -np.sqrt(squares) if comparator == "l2" else -squares


class Model:
    """Edges are (head, relation, tail) by number. Tags, which need static relations, have one partition."""

    def __init__(self, operator="complex_diagonal", comparator="dot", dynamic=True, users=70, **config):
        self.random = random = np.random.default_rng(0)
        self.dynamic, self.operator = dynamic, operator
        self.config = {"dimension": 6, "comparator": comparator, "global_emb": False, **config}
        dimension = self.config["dimension"]
        counts = {"user": users, "item": 41} if dynamic else {"user": users, "item": 41, "tag": 9}
        self.names = {kind: [f"{kind} {i}" for i in range(count)] for kind, count in counts.items()}
        self.vectors = {kind: random.normal(size=(n, dimension)).astype("f4") for kind, n in counts.items()}
        self.shifts = {kind: random.normal(size=dimension).astype("f4") for kind in counts}
        mixed = [("user", "item"), ("user", "user"), ("item", "tag"), ("tag", "user"), ("user", "item")]
        self.types = [("user", "item")] * 3 if dynamic else mixed
        self.relations = [f"r{i}" for i in range(len(self.types))]
        self.parameters = [[draw_parameters(operator, dimension, random) for _ in "lr"] for _ in self.types]

    def draw_edges(self, count):
        relations = self.random.integers(len(self.types), size=count).tolist()
        ends = [
            [int(self.random.integers(len(self.names[kind]))) for kind in self.types[r]] for r in relations
        ]
        return [(head, relation, tail) for relation, (head, tail) in zip(relations, ends)]

    def looked_up(self, kind):
        vectors = self.vectors[kind].astype(float)
        if limit := self.config.get("max_norm"):
            vectors *= np.minimum(1, limit / np.linalg.norm(vectors, axis=1, keepdims=True))
        return vectors + self.shifts[kind] * self.config["global_emb"]

    def scores(self, anchor, relation, replaced):
        """Of all candidates for one end."""
        one = self.looked_up(self.types[relation][1 - replaced])[anchor]
        many = self.looked_up(self.types[relation][replaced])
        if self.dynamic or replaced == HEAD:
            one = operate(self.parameters[relation][1 - replaced], one)
        else:
            many = operate(self.parameters[relation][TAIL], many)
        if self.config.get("bias"):
            return compare(self.config["comparator"], one[1:], many[:, 1:]) + one[0] + many[:, 0]
        return compare(self.config["comparator"], one, many)

    def figures(self, edges, known=()):
        true = defaultdict(set)
        for head, relation, tail in [*edges, *known]:
            true[tail, relation, HEAD].add(head)
            true[head, relation, TAIL].add(tail)
        raw, filtered = [], []
        for head, relation, tail in edges:
            for query, end in [((tail, relation, HEAD), head), ((head, relation, TAIL), tail)]:
                scores = self.scores(*query)
                rivals = ~(scores < scores[end])
                raw.append(rivals.sum())
                rivals[list(true[query])] = False
                filtered.append(1 + rivals.sum())
        raw, filtered = np.array(raw), np.array(filtered)
        return {
            "test/mrr": np.mean(1 / filtered),
            **{f"test/hits@{k}": np.mean(filtered <= k) for k in (1, 3, 10)},
            "test/mean_rank": np.mean(filtered),
            "test/raw_mrr": np.mean(1 / raw),
            **{f"test/raw_hits@{k}": np.mean(raw <= k) for k in (1, 10)},
        }

    def spell(self, edge):
        head, relation, tail = edge
        heads, tails = (self.names[kind] for kind in self.types[relation])
        return heads[head], self.relations[relation], tails[tail]

    def write_list(self, path, edges):
        path.write_text("".join("\t".join(self.spell(edge)) + "\n" for edge in edges))
        return path

    def save(self, folder, partitions=1, **splits):
        """Makes FOLDER/checkpoint, which it returns, FOLDER/entities, and buckets for each split."""
        parts = {kind: 1 if kind == "tag" else partitions for kind in self.names}
        checkpoint, entities = folder / "checkpoint", folder / "entities"
        checkpoint.mkdir(parents=True)
        entities.mkdir()
        for kind, count in parts.items():
            for part in range(count):
                names = self.names[kind][part::count]
                (entities / f"entity_names_{kind}_{part}.json").write_text(json.dumps(names))
                (entities / f"entity_count_{kind}_{part}.txt").write_text(f"{len(names)}\n")
                vectors = self.vectors[kind][part::count]
                write_arrays(checkpoint / f"embeddings_{kind}_{part}.v1.h5", {"embeddings": vectors})
        if self.dynamic:
            (entities / "dynamic_rel_names.json").write_text(json.dumps(self.relations))
            (entities / "dynamic_rel_count.txt").write_text(f"{len(self.relations)}\n")
        write_arrays(checkpoint / "model.v1.h5", self.shared_arrays())
        relations = [
            {"name": name, "lhs": lhs, "rhs": rhs, "operator": self.operator}
            for name, (lhs, rhs) in zip(self.relations, self.types)
        ]
        config = {
            **self.config,
            "entities": {kind: {"num_partitions": count} for kind, count in parts.items()},
            "relations": relations[:1] if self.dynamic else relations,
            "dynamic_relations": self.dynamic,
            "entity_path": str(entities),
            "edge_paths": [str(folder / "train")],
            "checkpoint_path": str(checkpoint),
        }
        (checkpoint / "config.json").write_text(json.dumps(config))
        (checkpoint / "checkpoint_version.txt").write_text("1\n")
        for split, edges in splits.items():
            self.write_buckets(folder / split, edges, parts, partitions)
        return checkpoint

    def shared_arrays(self):
        arrays = {}
        for name in self.parameters[0][TAIL]:
            if self.dynamic:
                plural = name if name in ("real", "imag") else name + "s"
                for side, word in enumerate(["lhs", "rhs"]):
                    stacked = np.stack([sides[side][name] for sides in self.parameters])
                    arrays[f"model/relations/0/operator/{word}/{plural}"] = stacked
            else:
                for number, sides in enumerate(self.parameters):
                    arrays[f"model/relations/{number}/operator/rhs/{name}"] = sides[TAIL][name]
        if self.config["global_emb"]:
            arrays.update({f"model/entities/{kind}/global_embedding": x for kind, x in self.shifts.items()})
        return arrays

    def write_buckets(self, folder, edges, parts, partitions):
        folder.mkdir()
        buckets = defaultdict(list)
        for number, (head, relation, tail) in enumerate(edges):
            counts = [parts[kind] for kind in self.types[relation]]
            # An end without partitions may be in any bucket.
            bucket = tuple((end if n > 1 else number) % partitions for end, n in zip((head, tail), counts))
            buckets[bucket].append((head // counts[HEAD], relation, tail // counts[TAIL]))
        for (left, right), rows in buckets.items():
            write_arrays(
                folder / f"edges_{left}_{right}.h5", dict(zip(["lhs", "rel", "rhs"], np.array(rows).T))
            )


def write_arrays(path, arrays):
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = 1
        for name, values in arrays.items():
            file[name] = values
            if name.startswith("model/relations"):
                _, _, number, _, side, parameter = name.split("/")
                file[name].attrs["state_dict_key"] = f"{side}_operators.{number}.{parameter}"
