"""What the processor that numba compiles for can do. numba calls it a triple, a name and a list of features."""

import functools

import llvmlite.binding as llvm

# LLVM uses these features of x86 only where a program asks for them by name, and no kernel does. They serve
# cryptography, operating systems and matrix units, and differ even between two virtual machines on one kind of chip.
_UNUSED_FEATURES = """
    aes avx512bf16 avx512vp2intersect cldemote clflushopt clwb clzero enqcmd fsgsbase hreset invpcid kl lwp movdir64b
    movdiri mwaitx pconfig pku prefetchi ptwrite rdpid rdpru rdrnd rdseed rtm serialize sgx sha sha512 shstk sm3 sm4
    tsxldtrk uintr usermsr vaes waitpkg wbnoinvd widekl xsavec xsaveopt xsaves
    amx-avx512 amx-bf16 amx-complex amx-fp16 amx-fp8 amx-int8 amx-movrs amx-tf32 amx-tile
"""

# NUMBA_CPU_NAME may name a level of x86, with no list of features. These are the ones that kernels ask about.
_FEATURES_OF_LEVEL = {"x86-64-v3": {"avx2"}, "x86-64-v4": {"avx2", "avx512bw"}}

_DOT_PRODUCT_OF_BYTES = """
define i32 @dot(<16 x i8> %first, <16 x i8> %second) {
  %wide_first = sext <16 x i8> %first to <16 x i32>
  %wide_second = sext <16 x i8> %second to <16 x i32>
  %products = mul <16 x i32> %wide_first, %wide_second
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
"""


@functools.cache
def instruction_set(triple: str, name: str, feature_list: str) -> str:
    """Return a name that is the same for all processors that can run each other's kernels.

    On x86 the list has every feature, so the processor's name only tunes the code. On Arm the name implies more.
    """
    features = _enabled(feature_list)
    if triple.startswith("x86_64") and features:
        return " ".join([triple, *sorted(features.difference(_UNUSED_FEATURES.split()))])
    return " ".join([triple, name, *sorted(features)])


@functools.cache
def usable_features(triple: str, name: str, feature_list: str) -> set[str]:
    """Return the features that a kernel may ask for, with those that only the processor's name implies."""
    features = _enabled(feature_list) if feature_list else set(_FEATURES_OF_LEVEL.get(name, ()))
    if triple.startswith(("aarch64", "arm64")):
        # LLVM does not list Arm's dot product. So compile one, and see whether it uses that instruction.
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu=name, features=feature_list)
        if "sdot" in machine.emit_assembly(llvm.parse_assembly(_DOT_PRODUCT_OF_BYTES)):
            features.add("dotprod")
    return features


def _enabled(feature_list: str) -> set[str]:
    return {feature[1:] for feature in feature_list.split(",") if feature.startswith("+")}
