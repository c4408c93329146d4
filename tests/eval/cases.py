"""Samples of the Berkeley Function Calling Leaderboard (BFCL), as Chat requests.

The cases and their answers are the work of the Gorilla project at UC Berkeley, under Apache-2.0.
"""

import json
import re
from dataclasses import dataclass

from tests.eval.install import BFCL

SETS = ("simple_python", "multiple", "parallel", "live_simple", "irrelevance")
# A case belongs to a sample by its number modulo 4. Odd numbers are kept for outside checks.
SAMPLES = {"tuning": 0, "reporting": 2}
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


@dataclass(frozen=True)
class Case:
    id: str
    set_name: str
    messages: list
    functions: list
    # A (tool, {parameter: [allowed values]}) for each call that is wanted.
    expected: list

    def request(self, model):
        tools = [{"type": "function", "function": function} for function in self.functions]
        settings = {"temperature": 0, "max_tokens": 256}
        return {"model": model, "messages": self.messages, "tools": tools, **settings}


def load(sample, per_set):
    return [case for name in SETS for case in load_set(name, sample, per_set)]


def load_set(set_name, sample, count):
    data, file_name = BFCL / "bfcl_eval/data", f"BFCL_v4_{set_name}.json"
    questions = read_lines(data / file_name)
    answers = {} if set_name == "irrelevance" else read_lines(data / "possible_answer" / file_name)
    for case_id in choose(questions, sample, count):
        wanted = answers[case_id]["ground_truth"] if answers else []
        yield Case(
            id=case_id,
            set_name=set_name,
            messages=questions[case_id]["question"][0],
            functions=[as_function(function) for function in questions[case_id]["function"]],
            expected=[
                (tool_name(name), values) for call in wanted for name, values in call.items()
            ],
        )


def read_lines(path):
    return {entry["id"]: entry for entry in map(json.loads, path.read_text().splitlines())}


def choose(case_ids, sample, count):
    """Up to `count` ids, evenly spaced among those that belong to the sample."""
    pool = [i for i in case_ids if int(re.search(r"\d+", i)[0]) % 4 == SAMPLES[sample]]
    count = min(count, len(pool))
    return [pool[step * len(pool) // count] for step in range(count)]


def tool_name(name):
    return name.replace(".", "_")


def as_function(function):
    return {
        "name": tool_name(function["name"]),
        "description": function["description"],
        "parameters": as_json_schema(function["parameters"]),
    }


def as_json_schema(schema):
    """BFCL gives types their Python names."""
    converted = dict(schema)
    if "type" in schema:
        converted["type"] = JSON_TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        converted["items"] = as_json_schema(schema["items"])
    if "properties" in schema:
        converted["properties"] = {k: as_json_schema(v) for k, v in schema["properties"].items()}
    return converted
