"""What would be a silently wrong kernel, or a puzzling error later, is refused at its line of Python."""

import pytest

from sassmith import SassmithError
from sassmith.builder import Builder, build


def rebinds_in_a_loop(k, x, n, p):
    with k.range(4):
        p[0] = x
        x = x + 1


def rebinds_an_element_in_a_loop(k, x, n, p):
    sums = [x, x]
    with k.loop(while_=n > 0):
        sums[1] = sums[1] + 1


def rebinds_a_pointer_in_a_loop(k, x, n, p):
    with k.range(4):
        p[0] = x
        p = p + 1


def uses_what_an_if_computed(k, x, n, p):
    with k.if_(x > 0):
        x = -x
    p[0] = x


def uses_what_a_guard_computed(k, x, n, p):
    with k.guard(x > 0):
        x = -x
    k.FADD(k.reg("sum"), x, x)


def changes_what_is_no_variable(k, x, n, p):
    x += 1


def keeps_an_offset_of_a_moving_pointer(k, x, n, p):
    p = k.variable(p)
    ahead = p + 4
    with k.range(4):
        ahead[0] = x
        p += 1


def parts_else_from_its_if(k, x, n, p):
    with k.if_(x > 0):
        pass
    p[0] = x
    with k.else_():
        pass


def shuffles_under_a_guard(k, x, n, p):
    with k.guard(x > 0):
        k.warp_reduce(x)


def runs_into_a_subroutine(k, x, n, p):
    k.subroutine("f32")(lambda y: y + 1)(x)
    build(k)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (rebinds_in_a_loop, "x is bound anew in this loop"),
        (rebinds_an_element_in_a_loop, r"sums\[1] is bound anew"),
        (rebinds_a_pointer_in_a_loop, "p is bound anew"),
        (uses_what_an_if_computed, "computed in the body of k.if_, which has ended"),
        (uses_what_a_guard_computed, "computed in the body of k.guard"),
        (changes_what_is_no_variable, "is not a variable"),
        (keeps_an_offset_of_a_moving_pointer, "may have changed since"),
        (parts_else_from_its_if, "else_ does not follow an if_"),
        (shuffles_under_a_guard, "cannot be guarded"),
        (runs_into_a_subroutine, "end it with k.EXIT"),
        (lambda k, x, n, p: x + n, "needs f32, and <u32 n> is u32"),
        (lambda k, x, n, p: n + 0.5, "needs u32, and 0.5 is not"),
        (lambda k, x, n, p: n < -1, "-1 does not fit in u32"),
        (lambda k, x, n, p: x * 1e39, "too large for f32"),
        (lambda k, x, n, p: n / 2, "`/` does not divide u32"),
        (lambda k, x, n, p: n % 0, "by zero"),
        (lambda k, x, n, p: k.exp(n), "there is no operation exp.u32"),
        (lambda k, x, n, p: x.to("f16") * 2, "f16 is only stored"),
        (lambda k, x, n, p: n.to("f16"), "not converted to f16 in one step"),
        (lambda k, x, n, p: x.to("float"), "there is no type 'float'"),
        (lambda k, x, n, p: max(x, 0), "Python cannot test it"),
        (lambda k, x, n, p: n + (k.launch("blockDim.x") + 1), "`\\+` on a parameter counts bytes"),
        (lambda k, x, n, p: n + -k.reg("raw"), "with no sign"),
        (lambda k, x, n, p: k.max(k.reg("raw"), 1), "has no type"),
        (lambda k, x, n, p: p[x], "an index is an integer"),
        (lambda k, x, n, p: k.store(p, n), "needs f32"),
        (lambda k, x, n, p: k.store(p.view("u8"), 256), "256 does not fit in u8"),
        (lambda k, x, n, p: k.load(p, 3), "3 of f32 have 12"),
        (lambda k, x, n, p: k.load(p, where=n), "make a predicate by comparing"),
        (lambda k, x, n, p: k.load(n), "is not a pointer"),
        (lambda k, x, n, p: k.break_(), "not directly inside"),
        (lambda k, x, n, p: k.range(x).__enter__(), "range takes integers"),
        (lambda k, x, n, p: k.while_(x > 0).__enter__(), "lambda"),
        (lambda k, x, n, p: k.block_reduce(x, "mean"), "there is no reduction 'mean'"),
        (lambda k, x, n, p: k.launch("blockDim.w"), "has no value blockDim.w"),
        (lambda k, x, n, p: x + Builder("other", "sm_90").typed(1.0), "another kernel"),
    ],
)
def test_a_mistake_is_refused_at_its_line(mistake, message):
    k = Builder("kernel", "sm_90")
    with pytest.raises(SassmithError, match=rf"(?s)test_portable_mistakes\.py:\d+.*{message}"):
        mistake(k, *k.arguments(x="f32", n="u32", p="*f32"))


def test_a_name_that_a_loop_only_reuses_is_no_mistake():
    k = Builder("kernel", "sm_90")
    (p,) = k.arguments(p="*f32")
    x = p[0]
    p[1] = x
    with k.range(4) as i:
        x = p[i]
        p[i + 4] = x
    k.EXIT()
    assert build(k).to_cubin()
