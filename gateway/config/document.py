"""Reads YAML into the schema's types, with errors that give the line, the key and a likely fix."""

import json
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import msgspec
import yaml
from msgspec import inspect

from gateway.config.hints import did_you_mean, key_hint
from gateway.config.references import holds_secret, is_reference, names_a_variable
from gateway.config.schema import ExtraBody, Seconds, Size

T = TypeVar("T")
Path = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_TRUE, _FALSE = ("true", "yes", "on"), ("false", "no", "off")
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:[\w.*/\"'-]+:)?\xa0", re.MULTILINE)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
# No file's name can hold these. The surrogates that are left out stand for a variable's raw bytes.
_NO_CHARACTER = re.compile(r"[\x00\ud800-\udc7f\udd00-\udfff]")
_MERGE = "tag:yaml.org,2002:merge"
_YAML_HINTS = {
    r"^```": "remove the Markdown code fence",
    r"[\[{].*\$\{": 'inside braces or brackets, a variable needs quotes: "${NAME}"',
    r"(^|[\s\[,])\*": 'a name that begins with * needs quotes: "*"',
    r"%\w+%|`.+`$": "for a variable, write ${NAME}",
    r"\t": "indent with spaces, not tabs",
}


class ConfigError(Exception):
    """A fault in the config or the command line, worded for the person who can mend it."""

    path: Path = ()  # of the key at fault
    files: Sequence[os.PathLike[str]] = ()  # those that the config names, which may mend it
    client_keys: Collection[str] | None = None  # all that it admits, if that part could be read


class _Unquoted(str):
    """A scalar that had no quotes, so that YAML would give it a type."""


class Document:
    """A parsed YAML file that knows the line of each key.

    Scalars stay text until the schema says what they are, so `no` and `007` mean themselves.
    Errors are collected, and a wrong value is left out, so that one run finds them all.
    Without `secrets`, a value whose variable is not set goes unchecked.
    """

    def __init__(
        self, name: str, data: bytes, environ: Mapping[str, str], secrets: bool = True
    ) -> None:
        self.warnings: list[str] = []
        self.secret_variables: set[str] = set()  # those that the file takes keys from
        self._errors: list[ConfigError] = []
        self._settled: list[Path] = []  # keys of which no more is to be said
        self._secrets = secrets
        self._name = name
        self._environ = environ
        self._lines: dict[Path, int] = {}
        self._refuse_odd_spaces(data)
        try:
            root = yaml.compose(data, yaml.SafeLoader)
            self.values: Any = root and self._plain(root, ())
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.YAMLError:
            raise ConfigError(f"{name}: not readable as text. Save it as UTF-8.") from None
        except RecursionError:
            raise ConfigError(f"{name}: nested too deeply, or an alias holds itself.") from None

    def error(self, path: Path, problem: str) -> ConfigError:
        error = ConfigError(self._placed(path, problem))
        error.path = path
        return error

    def report(self, path: Path, problem: str) -> None:
        """Notes an error, and goes on."""
        self._note(self.error(path, problem))

    def warn(self, path: Path, problem: str) -> None:
        if (warning := self._placed(path, problem)) not in self.warnings:
            self.warnings.append(warning)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Notes an error that ends the block, and goes on after the block."""
        try:
            yield
        except ConfigError as error:
            self._note(error)

    def raise_errors(self) -> None:
        """Raises all that were noted as one, a line for each, in the file's order."""
        if self._errors:
            ordered = sorted(self._errors, key=lambda error: self._line(error.path))
            raise ConfigError("\n".join(map(str, ordered)))

    def override(self, key: str, value: Any) -> None:
        """Replaces a top-level key, and forgets what was wrong with the file's own value."""
        self.values = self._shaped(self.values, dict, ()) | {key: value}
        self._errors = [error for error in self._errors if error.path[:1] != (key,)]
        self._settled = [path for path in self._settled if path[:1] != (key,)]
        self._lines = {path: line for path, line in self._lines.items() if path[:1] != (key,)}

    def is_sound(self, path: Path) -> bool:
        """Whether all at and under this key could be read."""
        return not any(other[: len(path)] == path for other in self._settled)

    def _note(self, error: ConfigError) -> None:
        if self.is_sound(error.path):  # or else it only follows from an earlier one
            self._errors.append(error)
            self._settled.append(error.path)

    def _line(self, path: Path) -> int:
        known = (self._lines.get(path[:length]) for length in range(len(path), 0, -1))
        return next(filter(None, known), 0)

    def _placed(self, path: Path, problem: str) -> str:
        line = self._line(path)
        key = "".join(f"[{step}]" if type(step) is int else f".{step}" for step in path)[1:]
        place = f"{self._name}:{line}" if line else self._name
        return f"{place}: {key}: {problem}" if key else f"{place}: {problem}"

    def _refuse_odd_spaces(self, data: bytes) -> None:
        """Text pasted from a web page has them, and YAML would take them for part of a word."""
        text = data.decode(json.detect_encoding(data), errors="replace")
        if found := _NO_BREAK_SPACE.search(text):
            line = text.count("\n", 0, found.end()) + 1
            raise ConfigError(f"{self._name}:{line}: a no-break space. Type a plain space instead.")

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> ConfigError:
        # The line itself is not shown, as it may hold a key.
        mark = error.problem_mark or error.context_mark
        assert mark is not None
        lines = (mark.buffer or "").splitlines()
        first = (
            error.context_mark.line
            if "flow" in str(error.context) and error.context_mark
            else mark.line
        )
        text = " ".join(lines[first : mark.line + 1])
        hint = next((f"; {fix}" for sign, fix in _YAML_HINTS.items() if re.search(sign, text)), "")
        return ConfigError(f"{self._name}:{mark.line + 1}: not valid YAML ({error.problem}){hint}")

    def _plain(self, node: yaml.Node, path: Path) -> Any:
        self._lines.setdefault(path, node.start_mark.line + 1)
        if node.tag.startswith("!"):
            self.report(path, "YAML tags are not read. For a variable, write ${NAME}.")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*path, at)) for at, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if node.tag.endswith(":null"):
            return None
        text = self._expand(node.value, path)
        return text if cast(yaml.ScalarNode, node).style else _Unquoted(text)

    def _mapping(self, node: yaml.MappingNode, path: Path) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self.report(path, "a key must be a plain name. For a variable, write ${NAME}.")
                continue
            if key.tag == _MERGE:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise self.error(path, "<< takes a mapping.")
                    merged = {**self._mapping(source, path), **merged}
                continue
            inner = (*path, key.value)
            earlier, self._lines[inner] = self._lines.get(inner), key.start_mark.line + 1
            if key.value in own:
                self.report(inner, f"duplicate key, first set on line {earlier}. Keep one.")
            own[key.value] = self._plain(value, inner)
        return {**merged, **own}

    def _expand(self, text: str, path: Path) -> str:
        def value_of(found: re.Match[str]) -> str:
            escaped, name, default = found.groups()
            if escaped:
                return found[0][1:]
            if holds_secret(path):
                self.secret_variables.add(name)
            value = self._environ.get(name) or default
            if value is None:
                self._unset(name, path)
                return f"unset-{name}"
            return value

        expanded = _VARIABLE.sub(value_of, text)
        if "$${" not in text:
            self._check_for_reference(expanded, path)
        return expanded

    def _check_for_reference(self, value: str, path: Path) -> None:
        # The value is not shown, as it may be a real key after all.
        problem = "this looks like a reference, but only ${NAME} and ${NAME:-default} are replaced."
        if holds_secret(path) and is_reference(value, self._environ):
            self.report(path, f"{problem} If it is the key itself, put it in a key file.")
        elif names_a_variable(value) and not holds_secret(path):
            self.warn(path, problem)

    def _unset(self, name: str, path: Path) -> None:
        if self._secrets:
            fix = f"Export it, or give a default: ${{{name}:-value}}"
            fix = "Export it." if path[:1] in (("auth",), ("inspector",)) else fix
            self._errors.append(self.error(path, f"the variable {name} is not set. {fix}"))
        elif not holds_secret(path):
            self.warn(path, f"not checked, as the variable {name} is not set.")
        if not holds_secret(path):  # any text will do for a key, so no other error follows
            self._settled.append(path)

    def convert(self, value: Any, kind: type[T], path: Path = ()) -> T:
        return cast(T, self._convert(value, inspect.type_info(kind), path))

    def fields_of(self, value: Any, kind: type, path: Path) -> dict[str, Any]:
        """Only the fields that the file sets."""
        return self._fields(value, cast(inspect.StructType, inspect.type_info(kind)), path)

    def _fields(self, value: Any, kind: inspect.StructType, path: Path) -> dict[str, Any]:
        known = {field.name: field for field in kind.fields}
        wanted = {}
        for name, item in self._shaped(value, dict, path).items():
            if name not in known:
                self.report((*path, name), f"unknown key. {key_hint(name, known)}")
            elif item is not None or _alternatives(known[name].type)[-1] == inspect.NoneType():
                wanted[name] = (item, known[name].type)
        fields = self._each(wanted, path)
        for name, field in known.items():
            if field.required and name not in fields:
                raise self.error(path, f"the key '{name}' is missing.")
        return fields

    def _each(self, items: dict[Any, tuple[Any, inspect.Type]], path: Path) -> dict[Any, Any]:
        """Converts each value to its type, and leaves out those that are wrong."""
        converted = {}
        for step, (value, kind) in items.items():
            with self.collecting():
                converted[step] = self._convert(value, kind, (*path, step))
        return converted

    def _shaped(self, value: Any, shape: type[T], path: Path) -> T:
        if value is None:
            return shape()
        if not isinstance(value, shape):
            wanted = {"dict": "keys and values", "list": "a list"}.get(shape.__name__, "one value")
            raise self.error(path, f"expected {wanted} here.")
        return value

    def _convert(self, value: Any, kind: inspect.Type, path: Path) -> Any:
        options = _alternatives(kind)
        kind = next((option for option in options if _fits(value, option)), options[0])
        if isinstance(kind, inspect.AnyType | inspect.NoneType):
            return value
        if isinstance(kind, inspect.CustomType) and kind.cls is ExtraBody:
            return ExtraBody(_typed(self._shaped(value, dict, path)))
        if isinstance(kind, inspect.StructType):
            return kind.cls(**self._fields(value, kind, path))
        if isinstance(kind, inspect.DictType):
            items = self._shaped(value, dict, path).items()
            return self._each({key: (item, kind.value_type) for key, item in items}, path)
        if isinstance(kind, inspect.ListType | inspect.VarTupleType):
            listed = self._shaped([value] if isinstance(value, str) else value, list, path)
            converted = self._each({i: (x, kind.item_type) for i, x in enumerate(listed)}, path)
            return (list if isinstance(kind, inspect.ListType) else tuple)(converted.values())
        text = self._shaped(value, str, path)
        if (found := _NO_CHARACTER.search(text)) and "params" not in path:  # a stop is any text
            raise self.error(path, f"holds {found[0]!a}. For a backslash, use single quotes.")
        try:
            return _scalar(text, kind)
        except ValueError as error:
            raise self.error(path, str(error)) from None


def _alternatives(kind: inspect.Type) -> list[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        return _alternatives(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [inner for option in kind.types for inner in _alternatives(option)]
    return [kind]


def _fits(value: Any, kind: inspect.Type) -> bool:
    if isinstance(kind, inspect.StructType | inspect.DictType):
        return isinstance(value, dict)
    if isinstance(kind, inspect.ListType | inspect.VarTupleType):
        return isinstance(value, list)
    return value is None if isinstance(kind, inspect.NoneType) else isinstance(value, str)


def _typed(value: Any) -> Any:
    """Makes booleans and numbers of the unquoted scalars that look like them. 007 stays text."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if not isinstance(value, _Unquoted):
        return value
    if value.lower() in _TRUE + _FALSE:
        return value.lower() in _TRUE
    return json.loads(value) if _NUMBER.fullmatch(value) else str(value)


def _scalar(text: str, kind: inspect.Type) -> Any:
    word = text.strip().lower()
    if isinstance(kind, inspect.StrType):
        return str(text)
    if isinstance(kind, inspect.CustomType):
        return cast(type[Seconds | Size], kind.cls).parse(word)
    if isinstance(kind, inspect.BoolType):
        if word not in _TRUE + _FALSE:
            raise ValueError("expected true or false.")
        return word in _TRUE
    if isinstance(kind, inspect.LiteralType):
        choices = [str(choice) for choice in kind.values]
        spellings = [word, word.replace("_", "-"), word.replace("-", "_"), word + "ing"]
        spellings += ["on"] if word in _TRUE else ["off", "none"] if word in _FALSE else []
        for spelling in spellings:
            if spelling in choices:
                return spelling
        raise ValueError(f"not a value of this key. {did_you_mean(word, choices)}")
    assert isinstance(kind, inspect.IntType | inspect.FloatType)
    whole = isinstance(kind, inspect.IntType)
    try:
        number = msgspec.convert(word.replace("_", ""), int if whole else float, strict=False)
    except msgspec.ValidationError:
        raise ValueError("expected a whole number." if whole else "expected a number.") from None
    if not whole and not math.isfinite(number):
        raise ValueError("expected a number.")
    if (kind.ge is not None and number < kind.ge) or (kind.gt is not None and not number > kind.gt):
        raise ValueError(f"must be at least {kind.ge}." if kind.gt is None else "must be above 0.")
    return number
