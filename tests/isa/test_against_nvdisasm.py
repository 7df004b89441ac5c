"""Random legal instructions of every form, with nvdisasm as the judge."""

import random
from dataclasses import replace

import pytest

import sassmith
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import ZERO, RegisterFile
from sassmith.isa.slot import with_numbers
from sassmith.isa.syntax import parse_operation
from sassmith.isa.word import MAXWELL_WORDS, VOLTA_WORDS
from sassmith.targets import load_target
from sassmith.targets.gpus import DISTINCT_TARGETS
from tools.corpus.cases import CASES
from tools.tables.__main__ import LEFT_OUT
from tools.tables.effects import (
    can_be_probed,
    is_load_condition,
    is_narrowed_swap,
    missed_effects,
    probe_guard,
    registers_of,
    without_pop,
)
from tools.tables.learning import Learner
from tools.tables.life_ranges import Use, uses_of
from tools.tables.oracle import Oracle, same_text
from tools.tables.probing import outline
from tools.tables.seeds import encodings_in, tabled_words

# nvdisasm never shows UR0 to UR3, and a vector must not run off the end of its file.
SHOWN = {RegisterFile.GENERAL: range(120), RegisterFile.UNIFORM: range(4, 52)}


def random_word(form, generator, place=lambda word: word):
    for _ in range(2000):
        word = form.default | generator.getrandbits(32) & form.guard_mask
        word |= sum(generator.choice(list(choice.spellings)) for choice in form.choices)
        for slot in form.slots:
            word |= generator.choice(list(slot.patterns))
            for field in slot.fields:
                word = (
                    word & ~field.mask
                    | generator.choice([0, -1, *[generator.getrandbits(128)] * 6]) & field.mask
                )
        if form.decode(word := place(word)):
            return word
    raise AssertionError(f"found no legal word of {form.mnemonic} {form.shape}")


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_every_form_encodes_to_words_that_nvdisasm_prints_back(target):
    table, generator = load_target(target).table, random.Random(target)
    codec = load_target(target).codec
    texts = [
        codec.spell(form.decode(random_word(form, generator))) for form in table.forms() for _ in range(2)
    ]
    words = [table.encode(codec.as_meant(parse_operation(text))) for text in texts]
    oracle = Oracle(target)
    oracle.show_descriptors(words)
    printed = oracle.texts(words)
    assert [
        (ours, theirs) for ours, theirs in zip(texts, printed, strict=True) if not same_text(ours, theirs)
    ] == []


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_a_decoded_word_comes_back_through_text_whatever_its_hidden_bits(target):
    table, generator = load_target(target).table, random.Random(target)
    words = [
        random_word(
            form, generator, lambda word, form=form: word ^ generator.getrandbits(128) & form.hidden_mask
        )
        for form in table.forms()
    ]
    decoded = {word: operation for word in words if (operation := table.decode(word))}
    assert len(decoded) > 0.99 * len(set(words))
    assert [str(op) for word, op in decoded.items() if table.encode(parse_operation(str(op))) != word] == []


@pytest.mark.parametrize("target", ["sm_80", "sm_120"])
def test_looking_up_a_shape_gives_what_trying_every_form_gives(target):
    table, generator = load_target(target).table, random.Random(target)

    def outcome(function, operation):
        try:
            return function(operation)
        except InstructionError as error:
            return error.message

    for form in table.forms():
        word = random_word(form, generator)
        near = [word, *(word ^ 1 << generator.randrange(105) for _ in range(2))]
        assert table.decoder.decode_all(near) == {each: table.decoder.search(each) for each in near}
        operation = form.decode(word)
        numbers = [0, 1, 2, 7, 62, 254, 255, 1 << 24]
        changed = tuple(
            with_numbers(each, generator.choices(numbers, k=4)) if generator.random() < 0.3 else each
            for each in operation.operands
        )
        for each in (operation, replace(operation, operands=changed)):
            assert outcome(table.encoder.encode, each) == outcome(table.encoder.search, each)
            assert outcome(table.accesses, each) == outcome(table.finder.search, each)


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_reads_and_writes_agree_with_nvdisasm_life_ranges(target):
    table, generator = load_target(target).table, random.Random(target)

    def in_straight_line(form, word):
        """A guard and a branch to the next line keep every instruction reachable."""
        for slot in form.slots:
            if slot.shape == "label":
                word = word & ~slot.mask | slot.fields[0].write(form.format.word_bytes)
        # nvdisasm 11.8 takes a misaligned tuple for an aligned one, and can take R63 for RZ.
        shown = SHOWN if form.format is VOLTA_WORDS else {RegisterFile.GENERAL: range(0, 60, 4)}
        placed = 0
        for position, part, file in registers_of(form):
            for field in form.slots[position].fields[part : part + 1] if file in shown else ():
                if field.runs and field.read(word) not in (ZERO, *shown[file]) and not field.mask & placed:
                    word = word & ~field.mask | field.write(generator.choice(shown[file]))
                placed |= field.mask * (form.format is not VOLTA_WORDS)
        for mask, codes in without_pop(form).items():
            if word & mask not in codes:
                word = word & ~mask | generator.choice(codes)
        return word & ~form.guard_mask | probe_guard(form)

    forms = [form for form in table.forms() if can_be_probed(form) and not is_narrowed_swap(form)]
    operations = [
        form.decode(random_word(form, generator, lambda w, f=form: in_straight_line(f, w))) for form in forms
    ]
    disagreements = []
    unshown = {RegisterFile.BARRIER, *[RegisterFile.CONDITION] * (forms[0].format is MAXWELL_WORDS)}
    uses = uses_of(list(map(table.encode, operations)), target)
    for form, operation, theirs in zip(forms, operations, uses, strict=True):
        ours = {
            Use(access.file, access.written, index)
            for access in table.accesses(operation)
            if access.file not in unshown
            for index in range(access.index, access.index + access.width)
            # Where two operands share a field, one may lie just below the registers that nvdisasm shows.
            if access.file is not RegisterFile.UNIFORM or index >= SHOWN[access.file].start
        }
        if form.mnemonic in ("P2R", "R2P", "UP2UR", "UR2UP"):  # nvdisasm misses these predicates, or the mask
            ours, theirs = ({use for use in each if use.file in SHOWN} for each in (ours, theirs))
        if {"XHI", "XLO"} & set(operation.modifiers):  # it has these backwards: ptxas starts with .XHI
            ours, theirs = (each - {Use(RegisterFile.CONDITION, False, 0)} for each in (ours, theirs))
        if conditions := [op for n, op in enumerate(operation.operands) if is_load_condition(form, n)]:
            theirs -= {Use(conditions[0].file, True, conditions[0].index)} - ours
            theirs |= {Use(conditions[0].file, False, conditions[0].index)} & ours
        for effect in missed_effects(form):
            ours -= {Use(effect.file, effect.written, operation.operands[0].index)} - theirs
        if ours != theirs:
            disagreements.append((str(operation), sorted(ours ^ theirs)))
    assert not disagreements, "\n".join(map(str, disagreements))


@pytest.mark.parametrize(
    "line",
    ["SEL R0, R1, R2.reuse, P0", "FADD R0, R1, -R2.reuse", "LOP3.LUT R0, R1, 0x1, R2.reuse, 0xe8, !PT"],
)
def test_an_operand_has_the_same_reuse_flag_on_volta_as_on_turing(line):
    volta, turing = (load_target(target).table for target in ("sm_70", "sm_75"))
    operation = parse_operation(line)
    assert VOLTA_WORDS.reuse_flags(volta.encode(operation)) == VOLTA_WORDS.reuse_flags(
        turing.encode(operation)
    )
    assert volta.accesses(operation) == turing.accesses(operation)


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_the_registers_are_known_for_every_variation_of_a_form(target):
    table, generator = load_target(target).table, random.Random(target)
    varying = [form for form in table.forms() if any(effect.mask for effect in form.effects)]
    words = [(form, random_word(form, generator)) for form in varying for _ in range(15)]
    assert len(varying) > 90
    assert [str(f.decode(w)) for f, w in words if any(w & e.mask not in e.spans for e in f.effects)] == []


@pytest.mark.parametrize(
    ("case", "word"),
    [
        ("lea_immediate_high_sm70", 0x008F1C07FFFFFFFE04037411),
        ("lea_immediate_high_sm75", 0x008F1C07FFFFFFFE04037411),
        ("atom_popc_inc_sm80", 0x0D1EA13F000000000AFF7F8A),
    ],
)
def test_a_rare_form_assembles_to_the_word_that_ptxas_writes(tmp_path, case, word):
    cubin = tmp_path / "case.cubin"
    cubin.write_bytes(sassmith.load(CASES / "faults" / f"{case}.sass").to_cubin())
    codec = load_target("sm_70").codec
    assert word in [codec.word_of(int.from_bytes(each, "little")) for each in encodings_in(cubin, codec)]


@pytest.mark.parametrize("target", DISTINCT_TARGETS)
def test_a_table_has_every_instruction_that_nvdisasm_reads_in_the_words_of_other_tables(target):
    table, oracle = load_target(target).table, Oracle(target)
    words = tabled_words(oracle.family.format)
    oracle.show_descriptors(words)
    known = {(form.mnemonic, *form.shape) for form in table.forms()}
    missing = {outline(reading) for reading in oracle.read(words) if reading} - known
    assert {mnemonic for mnemonic, *_ in missing} == LEFT_OUT.get(target, load_target(target).lacks)


def test_the_learner_finds_a_form_that_is_several_bits_from_any_other():
    table = load_target("sm_80").table
    counts = table.encode(parse_operation("ATOM.E.POPC.INC.32.STRONG.SM PT, RZ, [R10.U32+URZ]"))
    siblings = [form for form in table.forms("ATOM") if not (form.default ^ counts) & VOLTA_WORDS.opcode_mask]
    others = [form for form in siblings if not any("POPC" in choice.names for choice in form.choices)]
    assert any(form.decode(counts) for form in Learner(Oracle("sm_80"), (), others).learn([]))
