"""Rules about where knowledge lives, checked on the syntax trees of the package."""

import ast
import re
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from sassmith.program.garbage import paused_collector
from sassmith.semantics.opcodes import OPCODES

PACKAGE = Path(__file__).parents[1] / "src" / "sassmith"
MAY_KNOW_MNEMONICS = (
    "isa/",
    "semantics/",
    "rules/",
    "targets/",
    # These write kernels.
    "bench/",
    "builder/",
    "kernels/",
    "tracing/probes.py",
    # These know how some instructions are spelt: their letter case, and where `a[...]` is no array.
    "text/case.py",
    "text/names.py",
)
CODECS = ("isa/",)
NAMESAKES = {
    # The emulator offers the public interface of `sassmith.gpu`, under the same names.
    "Kernel": ["emulator/kernel.py", "gpu/kernel.py", "program/kernel.py"],
    "Launch": ["emulator/launch.py", "gpu/launch.py"],
    "LoadedModule": ["emulator/kernel.py", "gpu/kernel.py"],
}


class Source:
    def __init__(self, text):
        self.tree = ast.parse(text)
        self.nodes = defaultdict(list)
        for node in ast.walk(self.tree):
            self.nodes[type(node)].append(node)
        self.constants = {}
        for node in self.tree.body:
            if isinstance(node, ast.Assign):
                names, values = (getattr(each, "elts", [each]) for each in (node.targets[0], node.value))
                self.constants.update(zip(map(name_of, names), values, strict=False))


@cache
def package():
    with paused_collector():
        return {
            str(path.relative_to(PACKAGE)): Source(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))
        }


@pytest.fixture(scope="module", autouse=True)
def _forget_the_trees():
    """The garbage collector would walk them all through the later tests."""
    yield
    package.cache_clear()


def name_of(node):
    """The last name in `a.b`, `a.b[i]` or `a.b()`."""
    while isinstance(node, ast.Subscript | ast.Call):
        node = node.value if isinstance(node, ast.Subscript) else node.func
    return getattr(node, "attr", None) or getattr(node, "id", "")


def inspections(source):
    """Each expression that is compared, matched or looked up, with the others that it is held against."""
    for node in source.nodes[ast.Compare]:
        sides = [node.left, *node.comparators]
        yield from ((side, [other for other in sides if other is not side]) for side in sides)
    for node in source.nodes[ast.Match]:
        yield from ((each, []) for each in getattr(node.subject, "elts", [node.subject]))
    for node in source.nodes[ast.Subscript]:
        is_cache = name_of(source.constants.get(name_of(node.value))) == "Memo"
        if name_of(node.value).isupper() and not is_cache:
            yield node.slice, [node.value]
    for node in source.nodes[ast.Call]:
        if isinstance(method := node.func, ast.Attribute):
            if method.attr in ("startswith", "endswith", "find", "removeprefix", "removesuffix"):
                yield method.value, node.args
            elif method.attr in ("match", "fullmatch", "search") or (
                method.attr == "get" and name_of(method.value).isupper()
            ):
                yield from ((each, [method.value]) for each in node.args)


def is_mnemonic(node):
    if isinstance(node, ast.Attribute) and node.attr == "name":
        return name_of(node.value) in ("operation", "operations")
    return isinstance(node, ast.Attribute | ast.Name) and name_of(node) == "mnemonic"


def mnemonic_comparisons(source):
    """To write an instruction is allowed, and so is to ask whether two have the same opcode."""
    for node, others in inspections(source):
        is_given = isinstance(node, ast.Name) and any(
            name_of(each).islower() or ast.unparse(each) == "None" for each in others
        )
        if is_mnemonic(node) and not is_given and not any(map(is_mnemonic, others)):
            yield node
    written = [node.value for node in source.nodes[ast.keyword] if node.arg == "mnemonic"]
    for call in source.nodes[ast.Call]:
        written += call.args[:1] if name_of(call) in ("Operation", "parse_operation") else []
    allowed = {each for node in (*written, *source.nodes[ast.JoinedStr]) for each in ast.walk(node)}
    for node in source.nodes[ast.Constant]:
        if isinstance(node.value, str) and node not in allowed and "{}" not in node.value:
            text = node.value.replace(r"\b", "")
            if text.isupper() and not OPCODES.keys().isdisjoint(re.findall(r"(?<![\w.-])\w+", text)):
                yield node


_POSITION, _ADDRESS = "position|instruction|^at$", "offset|address|^here$|^pc$"
_WORD_ARITHMETIC = {
    (ast.Mult, 16): _POSITION,
    (ast.LShift, 4): _POSITION,
    (ast.FloorDiv, 16): _ADDRESS,
    (ast.RShift, 4): _ADDRESS,
    (ast.Add, 16): _ADDRESS,
    (ast.Sub, 16): _ADDRESS,
    (ast.LShift, 128): "^",
}


def word_sizes(source):
    for kind in (ast.Name, ast.Attribute, ast.alias):
        for node in source.nodes[kind]:
            name = node.name if kind is ast.alias else name_of(node)
            is_a_register = getattr(source.constants.get(name), "value", None) == 4
            if not is_a_register and re.fullmatch(
                r"(?i)_?((word|instruction)_bytes|instruction_size|(control|operation)_mask)", name
            ):
                yield node
    for node in source.nodes[ast.BinOp]:
        sides = [(node.right, node.left), (node.left, node.right)]
        for number, other in sides if isinstance(node.op, ast.Mult | ast.Add) else sides[:1]:
            names = isinstance(number, ast.Constant) and _WORD_ARITHMETIC.get((type(node.op), number.value))
            if names and any(re.search(names, name_of(each)) for each in ast.walk(other)):
                yield node
    for node in source.nodes[ast.Call]:
        if name_of(node) == "to_bytes" and "word" in ast.unparse(node.func) and "(16," in ast.unparse(node):
            yield node


def identities(source):
    return [node for node in source.nodes[ast.Name] if node.id == "id" and isinstance(node.ctx, ast.Load)]


_ERROR_TEXT = re.compile(r"str\(\w*(error|failure)\)|(\w+\.)?message|\w*(error|failure)\.args\[0]")


def errors_told_by_text(source):
    for node, others in inspections(source):
        is_against_text = any(isinstance(getattr(each, "value", None), str) for each in others)
        is_against_table = any(name_of(each).isupper() for each in others)
        if (is_against_text or is_against_table) and _ERROR_TEXT.fullmatch(ast.unparse(node)):
            yield node


RULES = {
    mnemonic_comparisons: MAY_KNOW_MNEMONICS,
    word_sizes: CODECS,
    identities: (),
    errors_told_by_text: (),
}


@pytest.mark.parametrize("rule", RULES)
def test_the_package_has_no(rule):
    found = [
        f"{path}:{node.lineno}: {ast.unparse(node)[:60]}"
        for path, source in package().items()
        if not path.startswith(RULES[rule])
        for node in rule(source)
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (mnemonic_comparisons, "operation.mnemonic == name"),
        (mnemonic_comparisons, "each.mnemonic not in names"),
        (mnemonic_comparisons, "'MMA' in operation.mnemonic"),
        (mnemonic_comparisons, "code.operations[at].name.startswith(prefix)"),
        (mnemonic_comparisons, "match operation.mnemonic, operands:\n case _: pass"),
        (mnemonic_comparisons, "match operation:\n case Operation('LDG'): pass"),
        (mnemonic_comparisons, "_COSTS.get(operation.mnemonic)"),
        (mnemonic_comparisons, "_COSTS[mnemonic]"),
        (mnemonic_comparisons, "_LOADS.match(operation.name)"),
        (mnemonic_comparisons, "names = 'LDG LDS'.split()"),
        (mnemonic_comparisons, "positions_of('WARPGROUP.ARRIVE')"),
        (mnemonic_comparisons, r"re.compile(r'\b(?:LDG|LDS)')"),
        (word_sizes, "from sassmith.isa.control import WORD_BYTES"),
        (word_sizes, "codec.word_bytes"),
        (word_sizes, "_WORD_BYTES = 16"),
        (word_sizes, "16 * len(kernel.instructions)"),
        (word_sizes, "(position + 1) << 4"),
        (word_sizes, "relocation.offset // 16"),
        (word_sizes, "warps.address + 0x10"),
        (word_sizes, "(1 << 128) - 1"),
        (word_sizes, "each.word.to_bytes(16, 'little')"),
        (identities, "known[id(operation)]"),
        (identities, "sorted(operations, key=id)"),
        (errors_told_by_text, "'floating-point' in error.message"),
        (errors_told_by_text, "str(error).startswith('no')"),
    ],
)
def test_a_rule_catches(rule, text):
    assert list(rule(Source(text)))


@pytest.mark.parametrize(
    "text",
    [
        "Operation('UMOV' if uniform else 'MOV', operands=operands)",
        "replace(operation, mnemonic='IMAD')",
        "first.mnemonic == second.mnemonic",
        "Counter(each.mnemonic for each in operations)",
        "f'{operation.mnemonic} needs a BSSY'",
        "_EXITS = Memo(is_exit)\n_EXITS[operation.mnemonic]",
        "'{} NOP'.format(guard)",
        "_WORD_BYTES = 4",
        "kernel.name == name",
        "size + -size % 16",
        "print(error.message)",
    ],
)
def test_the_rules_let_pass(text):
    assert not [node for rule in RULES for node in rule(Source(text))]


def import_circle(sources):
    """Imports inside functions count, and those under `if TYPE_CHECKING` do not."""
    modules = {
        f"sassmith/{path}".removesuffix(".py").removesuffix("/__init__").replace("/", "."): source
        for path, source in sources.items()
    }
    imports = defaultdict(set)
    for name, source in modules.items():
        guarded = (node.body for node in source.nodes[ast.If] if name_of(node.test) == "TYPE_CHECKING")
        for_types = {each for body in guarded for each in body}
        for node in {*source.nodes[ast.Import], *source.nodes[ast.ImportFrom]} - for_types:
            assert not getattr(node, "level", 0), f"{name} has a relative import"
            for alias in node.names:
                whole = alias.name if isinstance(node, ast.Import) else f"{node.module}.{alias.name}"
                imports[name].add(whole if whole in modules else whole.rpartition(".")[0])
    try:
        TopologicalSorter({name: sorted(imports[name]) for name in modules}).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_no_files_import_each_other_in_a_circle():
    assert import_circle(package()) == []


def test_a_circle_through_a_function_is_caught_and_one_for_types_is_not():
    first = Source("from sassmith.b import c")
    late, for_types = (Source(f"{head}:\n import sassmith.a") for head in ("def f()", "if TYPE_CHECKING"))
    assert {*import_circle({"a.py": first, "b/c.py": late})} == {"sassmith.a", "sassmith.b.c"}
    assert import_circle({"a.py": first, "b/__init__.py": late})
    assert not import_circle({"a.py": first, "b/c.py": for_types})


def classes_of_one_name(sources):
    """A name with a leading underscore means nothing outside its file."""
    homes = defaultdict(list)
    for path, source in sources.items():
        for node in source.nodes[ast.ClassDef]:
            homes[node.name].append(path)
    return {name: paths for name, paths in homes.items() if len(paths) > 1 and not name.startswith("_")}


def test_no_two_classes_have_one_name():
    assert classes_of_one_name(package()) == NAMESAKES


def test_two_classes_of_one_name_are_caught():
    source = Source("class Step: pass\nclass _Reader: pass")
    assert classes_of_one_name({"a.py": source, "b.py": source}) == {"Step": ["a.py", "b.py"]}


def target_tests(source):
    """Tests of a target's name or generation, suffixes that are stripped by hand, and tables of names."""

    def is_name(node):
        return isinstance(node, ast.Constant) and str(node.value).startswith("sm_") and node.value[3:4] != "_"

    for node in source.nodes[ast.Compare]:
        sides = [each for side in (node.left, *node.comparators) for each in getattr(side, "elts", [side])]
        if any(is_name(each) or name_of(each) == "generation" for each in sides):
            yield node
    for node in source.nodes[ast.Call]:
        is_test = node.args and name_of(node).endswith(("strip", "swith", "removeprefix", "removesuffix"))
        if is_test and (is_name(node.args[0]) or getattr(node.args[0], "value", "") in ("a", "f", "af")):
            yield node
    yield from (node for node in source.nodes[ast.Dict] if any(map(is_name, node.keys)))


def test_only_the_targets_package_tests_a_targets_name():
    exempt = ("targets/", "rules/row.py")  # a rewrite may list the GPUs on which it is known to hold
    others = {path: source for path, source in package().items() if not path.startswith(exempt)}
    assert [f"{path}:{node.lineno}" for path in others for node in target_tests(others[path])] == []


@pytest.mark.parametrize(
    "text",
    [
        "target == 'sm_70'",
        "name in ('sm_86', 'sm_87')",
        "name.startswith('sm_1')",
        "op.target.generation < 90",
        "name.rstrip('af')",
        "{'sm_70': 1}",
    ],
)
def test_a_test_of_a_targets_name_is_caught(text):
    assert list(target_tests(Source(text)))
