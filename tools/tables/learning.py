"""Learns forms until every legal word seen, seed or by-product, is explained by one."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable

from sassmith.isa.errors import InstructionError
from sassmith.isa.form import Form
from sassmith.isa.operands import NotANumber
from sassmith.isa.operation import Operation
from tools.tables.draft import Draft
from tools.tables.oracle import Oracle, as_printed
from tools.tables.probing import Readings, Step, outline
from tools.tables.refining import Unsettled, refine
from tools.tables.seeds import nearby_words, varied_words
from tools.tables.survey import survey_form

log = logging.getLogger(__name__)

# A family is an opcode with one outline. More forms than this mean a field that the model cannot express.
_MOST_FORMS_A_FAMILY = 32
# Past this many, a form must add a spelling or a compiler's word: other bits that read the same are `.raw`.
_FORMS_FOR_ANY_WORD = 2

Family = tuple[int, tuple[str, ...]]


class Learner:
    def __init__(self, oracle: Oracle, compiled: Container[int], known: Iterable[Form] = ()) -> None:
        self._compiled = compiled
        self._oracle = oracle
        self._words = oracle.family
        self._forms: dict[Family, list[Form]] = defaultdict(list)
        self._attempts: Counter[Family] = Counter()
        self._waiting: dict[Family, deque[tuple[int, Operation]]] = defaultdict(deque)
        for form in known:
            self._forms[form.default & self._words.held, (form.mnemonic, *form.shape)].append(form)

    def learn(self, seeds: list[int]) -> list[Form]:
        """Forms come from earlier seeds first, and are returned in the order in which they were found."""
        forms = self._explain(varied_words(self._explain(seeds)))
        return self._explain(nearby_words(forms)) if self._words.is_narrow else forms

    def _explain(self, seeds: list[int]) -> list[Form]:
        self._offer(zip(seeds, self._oracle.read(seeds), strict=True))
        running: dict[Family, tuple[Step[None], list[int]]] = {}
        while True:
            for family in [
                family for family, queue in self._waiting.items() if queue and family not in running
            ]:
                step = self._learn_family(family)
                if (words := next(step, None)) is not None:
                    running[family] = step, words
            if not running:
                return [form for forms in self._forms.values() for form in forms]
            asked = [word for _, words in running.values() for word in words]
            log.info("%d families ask about %d words", len(running), len(asked))
            self._oracle.texts(asked)
            for family, (step, words) in list(running.items()):
                try:
                    running[family] = step, step.send(dict(zip(words, self._oracle.read(words), strict=True)))
                except StopIteration:
                    del running[family]

    def _offer(self, readings: Iterable[tuple[int, Operation | None]]) -> None:
        for word, reading in readings:
            if reading:
                self._waiting[word & self._words.held, outline(reading)].append((word, reading))

    def _learn_family(self, family: Family) -> Step[None]:
        queue, forms = self._waiting[family], self._forms[family]

        def is_known(word: int, reading: Operation) -> bool:
            return any(_explains(form, word, reading) for form in forms)

        while queue:
            word, reading = queue.popleft()
            if is_known(word, reading):
                continue
            needs_new_spelling = len(forms) >= _FORMS_FOR_ANY_WORD and word not in self._compiled
            if needs_new_spelling and any(_can_spell(form, reading) for form in forms):
                continue
            self._attempts[family] += 1
            if self._attempts[family] > _MOST_FORMS_A_FAMILY:
                log.warning("too many forms; left out: %s (%#034x)", reading, word)
                queue.clear()
                return
            unguarded = Operation(reading.mnemonic, reading.modifiers, reading.operands)
            draft = Draft(
                (yield from survey_form(self._words, self._words.unguarded(word), unguarded, is_known))
            )
            self._offer_strays(draft.seen, family)
            yield from draft.group_bits()
            try:
                form = yield from refine(draft)
            except Unsettled as error:
                log.warning("%s", error)
                continue
            forms.append(form)
            queue.appendleft((word, reading))  # the form may be of a word nearby, and leave this one out
            log.debug("form %d of its family, from %d words: %s", len(forms), len(draft.seen), draft.reading)
            self._offer(
                (word, reading) for word, reading in draft.seen.items() if reading and not form.decode(word)
            )

    def _offer_strays(self, seen: Readings, family: Family) -> None:
        """Let other families start on their words without waiting for this form to be finished."""
        self._offer(
            (word, reading) for word, reading in seen.items() if reading and outline(reading) != family[1]
        )


def _explains(form: Form, word: int, reading: Operation) -> bool:
    known = form.decode(word)
    return known is not None and as_printed(known) == reading


def _can_spell(form: Form, reading: Operation) -> bool:
    if any(isinstance(operand, NotANumber) for operand in reading.operands):
        return True  # its bits are not in the text, and a word with a number there will turn up too
    word = form.encode_modifiers(reading.modifiers)
    try:
        return word is not None and not form.excludes(word | form.encode_operands(reading.operands))
    except InstructionError:
        return False
