"""Edits the text that ran a sweep, which is a script's command line or a call of `Sweep.run`."""

import ast
import shlex
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any


class Source(str):
    """Python that stands in a call as it is, such as a domain."""

    def __repr__(self) -> str:
        return str(self)


def is_command_line(command: str) -> bool:
    return command.startswith("python ")


def _flags_of(command: str) -> tuple[list[str], list[list[str]]]:
    """The words up to the script, and each flag with its values."""
    python, script, *words = shlex.split(command)
    starts = [place for place, word in enumerate(words) if word.startswith("--")]
    return [python, script], [words[start:end] for start, end in pairwise([*starts, len(words)])]


def amended(command: str, without: Collection[str] = (), **options: Any) -> str:
    """With these keywords of `Sweep.run` in place of its own. `set` joins the settings that it has."""
    if not is_command_line(command):
        return _amended_call(command, without, options)
    start, flags = _flags_of(command)
    settings = options.pop("set", {})
    dropped = {_flag(name) for name in (*without, *options)}
    kept = [flag for flag in flags if _parts(flag)[0] not in dropped]
    kept = [f for f in kept if _parts(f)[0] != "--set" or _parts(f)[1].partition("=")[0].strip() not in settings]
    kept += [["--set", f"{name}={value}"] for name, value in settings.items()]
    for name, value in options.items():
        kept.append([_flag(name), *([] if value is True else map(str, value if isinstance(value, list) else [value]))])
    return shlex.join([*start, *(word for flag in kept for word in flag)])


def has_option(command: str, keyword: str) -> bool:
    return amended(command, [keyword]) != amended(command)


def _flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def _parts(flag: list[str]) -> tuple[str, str]:
    name, _, value = flag[0].partition("=")
    return name, value or "".join(flag[1:2])


def _amended_call(command: str, without: Collection[str], options: Mapping[str, Any]) -> str:
    try:
        call = ast.parse(command, mode="eval").body
    except SyntaxError:  # one of its values has no literal
        return f"{command}  # with {', '.join(f'{name}={value!r}' for name, value in options.items())}"
    assert isinstance(call, ast.Call)
    own = {str(keyword.arg): keyword.value for keyword in call.keywords if keyword.arg not in without}
    keywords = {name: Source(ast.unparse(value)) for name, value in own.items()} | dict(options)
    if "set" in own and "set" in options:
        keywords["set"] = _settings_in(own["set"]) | options["set"]
    return call_text(keywords)


def _settings_in(node: ast.expr) -> dict[str, Any]:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {ast.literal_eval(key): Source(ast.unparse(value)) for key, value in pairs if key}
    given = ast.literal_eval(node) or []
    assignments = (text.partition("=") for text in ([given] if isinstance(given, str) else given))
    return {name.strip(): value.strip() for name, _, value in assignments}


def call_text(keywords: Mapping[str, Any]) -> str:
    return f"sweep.run({', '.join(f'{name}={value!r}' for name, value in keywords.items())})"
