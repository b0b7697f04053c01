import random
from pathlib import Path

import pytest

from petapy.errors import Location
from petapy.modelfile.document import INFINITY, Document, Entry, Group, Sweep
from petapy.modelfile.writers import lua_text, params_text
from petapy.modelfile.yaml_writer import yaml_text

HERE = Location("test")
TEXTS = [
    "",
    "a b",
    "12",
    "1e999",
    "no",
    "null",
    "é #: {x}, [y]",
    "${x}",
    "$${",
    "a\\b",
    "~/x",
    "-",
    "*",
    "a\tb",
]
NAMES = ["A", "end", "1st", "A to B", "é", "true", "x.y", "a: b", "<<", "12", "${x}"]


def random_document(seed):
    generator = random.Random(seed)

    def number():
        return generator.uniform(-1, 1) * 10 ** generator.randint(-20, 20)

    def group(keyword, name):
        values = [number(), 1234567891, True, None, -INFINITY, (number(), INFINITY), *TEXTS]
        chosen = generator.sample(values, generator.randint(0, 8))
        return Group(keyword, name, HERE, {f"p{n}": Entry(value, HERE) for n, value in enumerate(chosen)})

    keywords = ["MyLayer", "MyConn", "MyProbe"]
    groups = [group(generator.choice(keywords), name) for name in generator.sample(NAMES, len(NAMES))]
    return Document(
        [group("HyPerCol", generator.choice(["column", "c"])), *groups], HERE, Path(), strict=False
    )


def contents(document):
    groups = [(g.keyword, g.name, {n: e.value for n, e in g.entries.items()}) for g in document.groups]
    return groups, [(s.group, s.parameter, [e.value for e in s.entries]) for s in document.sweeps]


@pytest.mark.parametrize("seed", range(20))
def test_params_and_yaml_read_back_the_same(read, seed):
    document = random_document(seed)
    document.sweeps = [Sweep("x.y", "p0", tuple(Entry(text, HERE) for text in TEXTS * 3), HERE)]
    as_params = read(params_text(document.groups, "two\nlines", document.sweeps))
    as_yaml = read(yaml_text(document, "two\nlines", {"A": ["a remark"]}), ".yaml")
    assert as_params.errors == as_yaml.errors == []
    assert contents(as_params.document) == contents(as_yaml.document) == contents(document)


@pytest.mark.parametrize("seed", range(5))
def test_lua_reads_back_the_same_digits_in_the_same_order(read, seed):
    pytest.importorskip("lupa")
    document = random_document(seed)
    assert contents(read(lua_text(document.groups), ".lua").document) == contents(document)


def test_yaml_is_short(read):
    model = read(
        'HyPerCol "column" = { nx = 4; }; ANNLayer "A" = { VThresh = -infinity; };'
        'IdentConn "C" = { preLayerName = "A"; delay = [1, 2]; };'
    )
    assert yaml_text(model.document) == (
        "column: {nx: 4}\n\nlayers:\n  A: {type: ANNLayer, VThresh: -infinity}\n\n"
        "connections:\n  C: {type: IdentConn, pre: A, delay: [1, 2]}\n"
    )


def test_the_records_have_the_lines_at_which_petavisions_users_cut_them(read):
    groups = read('HyPerCol "column" = { nx = 4; }; IdentConn "C" = { delay = [1, 2]; };').document.groups
    nx, delay = f"    nx{' ' * 33} = 4;\n", f"    delay{' ' * 30} = "
    assert params_text(groups).endswith(
        f'\n\nHyPerCol "column" = {{\n{nx}}};\n\nIdentConn "C" = {{\n{delay}[1, 2];\n}};\n'
    )
    table = (
        lua_text(groups).partition("\nlocal pvParameters = {\n")[2].partition("} --End of pvParameters\n")[0]
    )
    assert table.split("};\n\n") == [
        f'column = {{\ngroupType = "HyPerCol";\n{nx}',
        f'C = {{\ngroupType = "IdentConn";\n{delay}{{1, 2}};\n',
        "",
    ]
