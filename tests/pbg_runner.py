"""Runs in the Python that has PyTorch-BigGraph. pbg.py sends it JSON, and reads the answer's file."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torchbiggraph.config import parse_config
from torchbiggraph.converters.export_to_tsv import make_tsv
from torchbiggraph.converters.importers import TSVEdgelistReader, convert_input_data
from torchbiggraph.eval import do_eval_and_report_stats
from torchbiggraph.filtered_eval import FilteredRankingEvaluator
from torchbiggraph.train import train
from torchbiggraph.util import SubprocessInitializer, setup_logging


def import_edges(config: Any, lists: dict[str, str], columns: list[int | None]) -> None:
    head, relation, tail, weight = columns
    convert_input_data(
        config.entities,
        config.relations,
        config.entity_path,
        list(lists),
        [Path(source) for source in lists.values()],
        TSVEdgelistReader(head, tail, relation, weight),  # Given a delimiter, it keeps the line end.
        dynamic_relations=config.dynamic_relations,
    )


def train_model(config: Any) -> dict[str, Any]:
    logs = SubprocessInitializer()
    logs.register(setup_logging, config.verbose)
    started = time.monotonic()
    train(config, subprocess_init=logs)
    return {"seconds": time.monotonic() - started}


def evaluate(config: Any, known: list[str] | None) -> dict[str, float]:
    evaluator = None if known is None else FilteredRankingEvaluator(config, known)
    *_, (_, _, overall) = do_eval_and_report_stats(config, evaluator=evaluator)
    return {"edges": overall.count, **overall.metrics}


def export(config: Any, entities: str, relations: str) -> None:
    with open(entities, "w") as entity_file, open(relations, "w") as relation_file, torch.no_grad():
        make_tsv(config, entity_file, relation_file)


def main() -> None:
    setup_logging()
    request = json.load(sys.stdin)
    actions: dict[str, Any] = {f.__name__: f for f in (import_edges, train_model, evaluate, export)}
    answer = actions[request["action"]](parse_config(request["config"]), **request["arguments"])
    Path(request["answer"]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
