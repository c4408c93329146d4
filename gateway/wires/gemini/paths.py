"""The path of a model's method."""

from urllib.parse import quote


def model_path(model: str, method: str) -> str:
    return f"/models/{quote(model.removeprefix('models/'), safe='')}:{method}"
