import pytest

import sassmith
from sassmith import SassmithError
from sassmith.api.containers import cubins
from sassmith.api.patching import patch
from tools.fuzz.packing import archive_of, fatbin_of

ANSWER = 'extern "C" __global__ void answer(int* out) { *out = 42; }'


def kernels_of(data, **selection):
    return {kernel.name: kernel for kernel in sassmith.load(data, **selection).kernels}


def test_a_longer_cubin_replaces_the_one_with_its_target_and_kernels(objects, first, lengthen):
    archive = archive_of(objects)
    new = lengthen(sassmith.load(first, arch="sm_90"))
    patched = patch(archive, new)
    before = [each.read() for each in cubins(archive)]
    assert [each.read() for each in cubins(patched.data)] == [before[0], new, before[2]]
    assert patched.replaced == (2,)
    assert [each.rule for each in patched.warnings] == ["other-target", "ptx", "other-copy"]


def test_a_cubin_put_back_unedited_leaves_the_file_as_it_was(objects):
    archive = archive_of(objects)
    assert patch(archive, cubins(archive)[2].read()).data == archive


def test_one_kernel_goes_back_among_the_others(first, lengthen, inspect):
    new = lengthen(sassmith.load(first, arch="sm_90", kernel="answer"))
    (merged,) = cubins(patch(first, new).data, arch="sm_90")
    assert merged.read() == lengthen(sassmith.load(first, arch="sm_90"))
    assert "IADD3" in inspect(merged.read(), "nvdisasm")


@pytest.mark.parametrize("options", [(), ("-lineinfo",), ("-G",), ("-rdc=true",)], ids=str)
@pytest.mark.parametrize("name", ["divide", "indirect", "prints"])
def test_any_one_kernel_put_back_unedited_changes_no_code(compile_case, options, name):
    cubin = compile_case("calls.cu", "sm_90", *options)
    merged = patch(cubin, sassmith.load(cubin, kernel=name).to_cubin()).data
    assert sassmith.equiv(sassmith.load(cubin), sassmith.load(merged))


def test_a_kernel_compiled_apart_goes_in_if_it_needs_no_shared_data(first, cubin_of):
    new = cubin_of(ANSWER)
    old, merged = (kernels_of(data, arch="sm_90") for data in (first, patch(first, new).data))
    assert merged == old | kernels_of(new)


def test_there_is_no_warning_when_nothing_else_can_run(cubin_of):
    assert patch(fatbin_of({"sm_90": cubin_of(ANSWER)}), cubin_of(ANSWER)).warnings == ()


def test_a_more_specific_target_for_the_same_gpu_is_warned_of(cubin_of):
    fatbin = fatbin_of({target: cubin_of(ANSWER, target) for target in ("sm_90", "sm_90a")})
    (warning,) = patch(fatbin, cubin_of(ANSWER)).warnings
    assert "sm_90a, which the driver can choose on the very same GPU" in warning.message


def test_copies_of_a_template_are_all_replaced_but_namesakes_must_be_chosen(objects):
    archive = archive_of(objects)
    fill = sassmith.load(archive, kernel="3:fill").to_cubin()
    second = list(objects.values())[1]
    assert patch(archive_of({"a.o": second, "b.o": second}), fill).replaced == (1, 2)
    local = sassmith.load(archive, kernel="3:local").to_cubin()
    with pytest.raises(SassmithError, match=r"(?s)different code.*--into 2 .*--into 3 "):
        patch(archive, local)
    assert kernels_of(patch(archive, local, into=[2]).data, kernel="2:local") == kernels_of(local)


def test_the_same_code_with_other_constants_is_not_a_copy(cubin_of):
    one, two = (cubin_of(f"__constant__ int k = {value};" + ANSWER.replace("42", "k")) for value in (1, 2))
    with pytest.raises(SassmithError, match="different code or data"):
        patch(fatbin_of({"sm_90": one}) + fatbin_of({"sm_90": two}), one)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ((ANSWER, "sm_75"), "is for sm_75, and this file has code for sm_80, sm_90"),
        ((ANSWER.replace("answer", "other"),), "none of its cubins for sm_90 has other"),
        (
            (ANSWER.replace("int* out", "int n, int* out"),),
            "of these sizes: 8, but the new kernel takes: 4, 8",
        ),
        ((ANSWER, "sm_90", "-rdc=true"), "without -rdc=true"),
        (("__constant__ int k[9];" + ANSWER.replace("42", "k[1]"),), "the others use another .nv.constant3"),
    ],
)
def test_a_cubin_that_the_host_could_not_use_is_refused(first, cubin_of, build, message):
    with pytest.raises(SassmithError, match=message):
        patch(first, cubin_of(*build))


def test_a_variable_that_the_host_may_copy_to_must_stay(cubin_of):
    with pytest.raises(SassmithError, match="the host may use k, which the new cubin lacks"):
        patch(cubin_of("__constant__ int k[9];" + ANSWER.replace("42", "k[1]")), cubin_of(ANSWER))
