"""Describes as functions the tools that are built into Claude and that the client runs.

Their calls are ordinary `tool_use` blocks, so nothing has to be mapped back.
"""

from gateway.core.jsontext import Json
from gateway.wires.shared.built_in import arguments, array_of, described, one_of

Function = tuple[str, Json]  # a description and a schema

_FILE_FIELDS = {
    "view_range": array_of("integer", "view: the first and last line, from 1; -1 is the end."),
    "file_text": described("string", "create: the whole content."),
    "old_str": described("string", "str_replace: text that occurs exactly once in the file."),
    "new_str": described("string", "str_replace: the text to put in its place."),
    "insert_line": described("integer", "insert: the line to insert after; 0 is the top."),
    "insert_text": described("string", "insert: the text to insert."),
}
_FILE_COMMANDS = ("view", "create", "str_replace", "insert")
_FIRST_EDITOR_WITHOUT_UNDO = "20250429"
_FIRST_EDITOR_WITH_INSERT_TEXT = "20250728"
_FIRST_COMPUTER_THAT_SCROLLS = "20250124"


def as_function(kind: str, raw: Json) -> Function | None:
    """None if the type, such as `bash_20250124`, is not one of these tools."""
    family, _, version = kind.rpartition("_")
    if family == "bash":
        return _bash()
    if family == "text_editor":
        return _text_editor(version)
    if family == "memory":
        return _memory()
    return _computer(version, raw) if family == "computer" else None


def _bash() -> Function:
    return "Runs a command in a bash session that keeps its state between calls.", arguments(
        [],
        command=described("string", "The command to run. It is needed unless restarting."),
        restart=described("boolean", "True starts a new session."),
    )


def _text_editor(version: str) -> Function:
    undo = ("undo_edit",) if version < _FIRST_EDITOR_WITHOUT_UNDO else ()
    properties = dict(_FILE_FIELDS)
    if version < _FIRST_EDITOR_WITH_INSERT_TEXT:
        del properties["insert_text"]
        properties["new_str"] = described("string", "str_replace and insert: the new text.")
    return "Views a file or a directory, and creates and edits text files.", arguments(
        ["command", "path"],
        command=one_of(*_FILE_COMMANDS, *undo),
        path=described("string", "The path of the file or directory."),
        **properties,
    )


def _memory() -> Function:
    description = (
        "Keeps notes in files under /memories, which outlast this conversation. View that "
        "directory before you start a task, and record your progress there."
    )
    return description, arguments(
        ["command"],
        command=one_of(*_FILE_COMMANDS, "delete", "rename"),
        path=described("string", "A path under /memories. Every command but rename needs it."),
        **_FILE_FIELDS,
        old_path=described("string", "rename: the present path."),
        new_path=described("string", "rename: the new path."),
    )


def _computer(version: str, raw: Json) -> Function:
    actions = ["screenshot", "cursor_position", "key", "type", "mouse_move", "left_click"]
    actions += ["right_click", "middle_click", "double_click", "left_click_drag"]
    properties = {
        "coordinate": array_of("integer", "[x, y] in pixels, from the top left."),
        "text": described("string", "The text to type, or keys in xdotool's form, as in ctrl+s."),
    }
    if version >= _FIRST_COMPUTER_THAT_SCROLLS:
        actions += ["triple_click", "left_mouse_down", "left_mouse_up"]
        actions += ["scroll", "hold_key", "wait"]
        properties |= {
            "start_coordinate": array_of("integer", "left_click_drag: [x, y] to start from."),
            "scroll_direction": one_of("up", "down", "left", "right"),
            "scroll_amount": described("integer", "scroll: the clicks of the wheel."),
            "duration": described("number", "hold_key and wait: the seconds."),
        }
    if raw.get("enable_zoom"):
        actions.append("zoom")
        properties["region"] = array_of("integer", "zoom: [left, top, right, bottom] in pixels.")
    size = f"{raw.get('display_width_px')} by {raw.get('display_height_px')} pixels"
    description = f"Uses the mouse and keyboard of a computer whose screen is {size}."
    return description, arguments(["action"], action=one_of(*actions), **properties)
