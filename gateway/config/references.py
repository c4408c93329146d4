"""Tells a secret from a reference to one in a syntax that the gateway does not expand.

Taken as it stands, `$APP_KEY` would be a password that anyone can guess.
"""

import re
from collections.abc import Mapping

from gateway.config.keys import SECRET_HEADER

_NAME = r"[A-Za-z_]\w*"
# A random key may begin with $ or %. It mixes both cases with digits, and a variable does not.
_USUAL_NAME = r"(?:[A-Z_][A-Z0-9_]*|[a-z_][a-z0-9_]*|[A-Za-z_]+\d*)"
_WHOLE_REFERENCES = (
    rf"\$+ ?{_USUAL_NAME}[$}}]?",  # shells
    rf"%{_USUAL_NAME}%?|%\({_NAME}\)s?|%env\(.*\)%",  # Windows, Python, Symfony
    r"[$#%] ?[{(].*[})]|\$ ?[{(] ?[\w.:-]*|`.+`",  # $(NAME), ${file:PATH}, an unclosed brace
    # Templates, and placeholders such as <your key>.
    rf"\{{[{{%].*\}}|\{{ ?\$?(?:env[.:])?{_NAME} ?\}}|<[\w -]+>|<%.*%>",
    # os.environ/NAME, env:NAME, process.env.NAME, os.getenv("NAME")
    rf"(?i:(?:os\.|process\.|\$)?(?:env|environ|getenv))(?:[:/.]+ ?{_NAME}|(?:\.get)?[\[({{].*[\])}}])",
    r"(?:file|op|vault|secretref):/.+",  # secret stores
)
_WHOLE = re.compile("|".join(_WHOLE_REFERENCES))
_INSIDE = re.compile(
    r"\$\{ ?[A-Za-z_][\w.]*(?: ?\}|[:?=-][^}]*\})|\$\{[A-Z]+_[A-Z_]+|\{\{ ?[\w.]+ ?\}\}"
)
_SCHEME = re.compile(r"^(?:bearer|basic|token|api-?key) +", re.IGNORECASE)
_PLAIN_VARIABLE = re.compile(r"\$[({]?[A-Z][A-Z0-9_]{2,}|%[A-Z][A-Z0-9_]{3,}%|os\.environ/")
_MAY_BE_SET = re.compile(rf"^[$%]({_NAME})%?$|\$([A-Z][A-Z0-9_]{{3,}})|^([A-Z0-9]+_[A-Z0-9_]+)$")


def holds_secret(path: tuple[str | int, ...]) -> bool:
    """Whether the value at this place in the config is a key."""
    match path:
        case ("providers", _, "api_key", *_) | ("inspector", "key"):
            return True
        case ("providers", _, "headers", str(name)):
            return bool(SECRET_HEADER.search(name))
        case ("auth", "keys", _, *inner):
            return not inner or inner[0] == "key" or isinstance(inner[0], int)
    return False


def is_reference(text: str, environ: Mapping[str, str]) -> bool:
    """Whether the text names a variable, a command or a file in place of a value."""
    text = _SCHEME.sub("", text.strip())
    names = (name for groups in _MAY_BE_SET.findall(text) for name in groups if name)
    is_set = any(environ.get(name, text) != text for name in names)
    return is_set or bool(_WHOLE.fullmatch(text) or _INSIDE.search(text))


def names_a_variable(text: str) -> bool:
    """A narrower test, for values that are not keys and may well be templates or patterns."""
    return bool(_PLAIN_VARIABLE.search(text))
