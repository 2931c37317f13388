"""Prints docs/reference.md, from the signatures and docstrings of the public names."""

import dataclasses
import inspect

import jaxconj as jc
from jaxconj import plot, storage

HEAD = """# Reference

Every public name, from its docstring, which `help` shows in full. `make reference` writes this
page. Distributions also have the methods of `Distribution`, and scalar ones those of
`ScalarDistribution`.
"""
SECTIONS = {
    "likelihoods": "Data and Bayes' rule",
    "distributions": "Distributions",
    "priors": "Priors",
    "decisions": "Decisions",
    "batch": "Errors",
    "storage": "jaxconj.storage",
    "plot": "jaxconj.plot",
}


def signature(function):
    given = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in given if x.name != "self"]
    return str(inspect.Signature(bare))


def members(cls):
    """Those that the class adds to its public bases."""
    bases = [
        x for x in cls.__mro__[1:] if x.__name__ in jc.__all__ or "jaxconj" not in x.__module__
    ]
    fields = [x.name for x in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for name in dict.fromkeys([*fields, *dir(cls)]):
        if not name.startswith("_") and not any(hasattr(base, name) for base in bases):
            is_method = inspect.isroutine(member := getattr(cls, name, None))
            yield f"`{name}{signature(member) if is_method else ''}`"


def entry(name, value):
    is_class = inspect.isclass(value)
    is_built = is_class and issubclass(value, jc.Distribution | jc.Data)
    call = signature(value) if not is_class or (is_built and not inspect.isabstract(value)) else ""
    summary = " ".join(inspect.getdoc(value).split("\n\n")[0].split())
    has = ", ".join(members(value)) if is_class else ""
    return f"- **`{name}`**{f'`{call}`' * bool(call)}: {summary}" + f" Has {has}." * bool(has)


def page():
    public = [(x, getattr(module, x)) for module in (jc, storage, plot) for x in module.__all__]
    layers = {layer: [] for layer in SECTIONS}
    for name, value in sorted(public, key=lambda item: (inspect.isclass(item[1]), item[0])):
        layers[value.__module__.split(".")[1]].append(entry(name, value))
    sections = (f"\n## {SECTIONS[x]}\n\n" + "\n".join(lines) + "\n" for x, lines in layers.items())
    return HEAD + "".join(sections)


if __name__ == "__main__":
    print(page(), end="")
