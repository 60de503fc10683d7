/* VECTORISED compiles a function for AVX2 and for the baseline instruction set; an ifunc resolver selects
 * one at load time. Both versions must produce bit-identical results. */
#pragma once

/* The ifunc resolver runs before the sanitizer runtimes are initialized. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
#define VECTORISED [[gnu::target_clones("avx2", "default")]]
#else
#define VECTORISED
#endif
