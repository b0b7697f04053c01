import pytest

from petapy.modelfile.document import INFINITY
from petapy.modelfile.sweeps import expand
from petapy.modelfile.text import MAX_FILE_BYTES

COLUMN = 'HyPerCol "column" = { nx = 4; };\n'


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12", 12),
        ("+12.", 12),
        ("-.25", -0.25),
        ("7.5E-1", 0.75),
        ("10e3", 10000),
        (".5e3", 500),
        ("010", 10),
        ("0.0.", 0),
        ("true", True),
        ("-infinity", -INFINITY),
        ("NULL", None),
        ('""', ""),
        ('"my données/a,b:c//d.txt"', "my données/a,b:c//d.txt"),
        ("[ 1 ,-2.5, infinity]", (1, -2.5, INFINITY)),
    ],
)
def test_values(read, text, value):
    model = read(f'HyPerCol "column" = {{ x = {text}; }};')
    assert (model.errors, model.values) == ([], {"column": {"x": value}})


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_comments_byte_order_mark_and_line_ends(read, line_end):
    text = '\xef\xbb\xbf// caf\xe9\nHyPerCol\t"c"={ /* a = 1;\n b = 2; */\n\nnx=4; / ny = 1;\n};'
    model = read(text.replace("\n", line_end).encode("latin-1"))
    assert (model.errors, model.values) == ([], {"c": {"nx": 4}})
    assert model.document.groups[0].entries["nx"].location.line == 5


def test_text_after_a_block_comment_is_read_with_a_warning(read):
    model = read('HyPerCol "c" = { /* size */ nx = 4; };')
    assert model.values["c"] == {"nx": 4}
    assert "PetaVision ignores it" in model.warnings[0]


def test_an_unclosed_block_comment_hides_only_its_line(read):
    assert read('HyPerCol "c" = { /* open\nnx = 4;\n/* closed */\n};').values["c"] == {"nx": 4}


def test_a_reminder_mark_does_not_hide_its_line(read):
    model = read('HyPerCol "c" = {\n!  nx = 4;\n};')
    assert (model.errors, len(model.warnings), model.values["c"]) == ([], 1, {"nx": 4})


def test_all_mistakes_are_reported_and_the_rest_is_kept(read):
    model = read(
        """HyPerCol "column" = { nx = 4
        ny = 4; };
        ANNLayer "A" = { nf = three; phase = 1;
        x = [1, 2,];
        y = 3 $ 4;
        z = "open; w = 1;
        ANNLayer "B" = { nf = 2; nf = 3; big = 1e999; };
        """
    )
    assert model.error_lines == [1, 3, 4, 5, 6, 7, 7, 7]
    assert "A: expected a number" in model.errors[1]
    assert model.errors[1].endswith("found 'three' (column 31)")
    assert model.values == {"column": {"nx": 4, "ny": 4}, "A": {"phase": 1, "y": 3, "w": 1}, "B": {"nf": 2}}


def test_includes_and_replacements(read):
    model = read(
        COLUMN + 'ANNLayer "A" = { nf = 1; t = NULL; @nf = 2; };'
        'ANNLayer "B" = { #include "A"; @t = "x"; phase = 1; };'
        'HyPerLayer "C" = { #include "B"; @nf = 3; @nf = 4; };'
    )
    assert model.values["A"] == {"nf": 2, "t": None}
    assert model.values["C"] == {"nf": 4, "t": "x", "phase": 1}
    assert (model.errors, len(model.warnings)) == ([], 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('L "A" = { #include "A"; };', "further up"),
        ('L "A" = { }; L "B" = { nf = 1; #include "A"; };', "first entry"),
        ('L "A" = { phase = 1; @phaze = 2; };', "did you mean phase?"),
        ('L "A" = { phase = 1; @phase = "two"; };', "same type"),
        ('L "A" = { nf = 1; }; L "B" = { #include "A"; nf = 2; };', "write @nf"),
        ('L "A" = { }; M "A" = { };', "duplicate name"),
        ('HyPerCol "second" = { };', "only one HyPerCol"),
        ('L "../A" = { };', "used for files"),
        ('L "" = { };', "used for files"),
        (f'L "{"A" * 201}" = {{ }};', "longer than 200"),
        ('BatchSweep "column":nx = { 1; };', "retired"),
        ('ParameterSweep "colum":nx = { 1; };', "did you mean column?"),
        ('ParameterSweep "column":nx = { };', "needs 1 to"),
        ('ParameterSweep "column":nx = { 1; "a"; };', "mixes"),
        ('ParameterSweep "column":nx = { 1; };' * 2, "twice"),
        ('ParameterSweep "column":nx = { 1; }; ParameterSweep "column":ny = { 1; 2; };', "together"),
    ],
)
def test_mistakes(read, text, message):
    model = read(COLUMN + text)
    assert message in model.error
    assert model.error_lines == [2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a first group"),
        ('L "A" = { };' + COLUMN, "must be the first group"),
        (COLUMN.encode("utf-16"), "save it as UTF-8"),
        (COLUMN.encode("utf-16-le"), "save it as UTF-8"),
        (COLUMN.encode() + b'L "caf\xe9" = { };', "save it as UTF-8"),
        (" " * (MAX_FILE_BYTES + 1), "limit of 8 MiB"),
    ],
    ids=range(6),
)
def test_unusable_files(read, text, message):
    assert message in read(text).error


def test_reading_stops_after_a_hundred_mistakes(read):
    assert len(read(COLUMN + 'L "A" = {' + "x = ;\n" * 500).errors) == 101


def test_disabled_groups_leave_no_trace(read):
    model = read(COLUMN + 'disable = true; L "A" = { @x = 1; }; disable = false; L "A" = { y = 2; };')
    assert (model.errors, model.values["A"]) == ([], {"y": 2})


def test_sweeps_advance_together_and_do_not_reach_includes(read):
    model = read(
        COLUMN + 'L "A" = { nf = 1; }; L "B" = { #include "A"; };'
        'ParameterSweep "A":nf = { 2; 3; }; ParameterSweep "A":path = { "a b"; "c/d"; };'
    )
    runs = [[group.entries for group in run.groups] for run in expand(model.document)]
    values = [(a["nf"].value, a["path"].value, b["nf"].value) for _, a, b in runs]
    assert values == [(2, "a b", 1), (3, "c/d", 1)]
    assert model.values["A"] == {"nf": 1}
