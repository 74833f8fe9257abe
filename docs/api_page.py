"""Writes api.md from the docstrings of the public names. Run it after changing one of them."""

import dataclasses
import functools
import inspect
import re
from pathlib import Path

import trajcode as tc

PAGE = Path(__file__).with_name("api.md")
#: Each topic, with the page that explains it and the modules whose names belong to it.
TOPICS = {
    "Compressing": ("compressing.md", ("api", "archive.summary")),
    "Recording, reading and editing": ("recording.md", ("recording", "archive", "exports")),
    "Models and policies": ("models.md", ("mdp", "model_files")),
    "Codes": ("codes.md", ("codes",)),
    "Entropy and other measures": ("theory.md", ("theory",)),
    "Studies": ("verify.md", ("studies",)),
    "Errors": ("compressing.md", ("errors",)),
}
#: Methods that only the package itself calls. What the reference lists must keep working.
INTERNAL = {
    "admit", "allow_new_columns", "name_streams", "continuation", "decode_path", "encode_path",
    "first_reached",
    "graph", "is_open", "member_names", "of_outcomes", "pair", "pair_offsets", "piece_rows",
    "pieces", "reachable", "require_model", "sampling_table",
}  # fmt: skip
HEAD = """# API reference

These are all the public names of `trajcode`, with their arguments. Import the package with
`import trajcode as tc`. This page is written from the docstrings, so `help(tc.encode)` shows the
same text. Each section names the page of the manual that has examples.

Several arguments mean the same everywhere. `source` is a model, and for a reader it is the model of
a detached file. `threads` is the number of threads, by default the cores up to 4. `force` allows an
output that exists to be replaced. `roles` maps a role to its column, where the name does not tell.
In shapes, I is the number of states, J that of actions and K that of distinct rewards.
"""


def call(name, function):
    """The signature without types, which would be longer than the text that explains them."""
    signature = inspect.signature(function)
    parameters = [
        p.replace(annotation=p.empty)
        for p in signature.parameters.values()
        if p.name not in ("self", "cls")
    ]
    return name + str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def members(kind):
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        owner = next(base for base in kind.__mro__ if name in vars(base))
        text = inspect.getdoc(getattr(kind, name, None))
        if (
            name[0] == "_"
            or name in INTERNAL
            or not owner.__module__.startswith("trajcode")
            or not text
        ):
            continue
        if isinstance(member, property | functools.cached_property):
            yield name, text
        elif inspect.isroutine(member):
            yield call(name, getattr(kind, name)), text


def entry(name):
    thing = getattr(tc, name)
    is_class = inspect.isclass(thing)
    lines = [f"### {name}", ""]
    if not is_class or not (issubclass(thing, Exception) or dataclasses.is_dataclass(thing)):
        lines += [f"`{call(f'tc.{name}', thing)}`", ""]
    lines.append(inspect.getdoc(thing))
    if is_class and (listed := sorted(members(thing))):
        lines += ["", *(f"- `{head}`: {' '.join(text.split())}" for head, text in listed)]
    return "\n".join(lines)


def topic_of(name):
    module = getattr(tc, name).__module__.removeprefix("trajcode.")
    return next(t for t, (_, starts) in TOPICS.items() if re.match("|".join(starts), module))


def page():
    parts = [HEAD]
    for topic, (manual, _) in TOPICS.items():
        parts.append(f"## {topic}\n\nSee [{manual}]({manual}).\n")
        names = sorted((n for n in tc.__all__ if topic_of(n) == topic), key=str.lower)
        parts += [f"{entry(name)}\n" for name in names]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
