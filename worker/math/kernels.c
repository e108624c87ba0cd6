#include "worker/math/kernels.h"

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

extern const struct kernels kernels_portable, kernels_avx2, kernels_avx512;

const struct kernels *kernels_version(size_t index)
{
#if defined(__x86_64__)
    if (index == 1 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &kernels_avx2;
    if (index == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"))
        return &kernels_avx512;
#endif
    return index == 0 ? &kernels_portable : NULL;
}

const struct kernels *kernels_best(void)
{
    size_t index = 0;
    while (kernels_version(index + 1))
        index++;
    return kernels_version(index);
}

void kernels_flush_denormals(void)
{
#if defined(__x86_64__)
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1U << 24));
#endif
}
