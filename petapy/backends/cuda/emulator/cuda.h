// The part of CUDA C++ that our kernels use, for g++. It includes no system header, to keep builds quick.
#include "runtime.h"

#define EMULATED 1
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// A kernel's library has no other variables, so the runtime can fill all of them with NaN for each block.
#define __shared__ static
#define SIZE(number) petapy_emulator::sizes[FIRST_SIZE + number]
#define EXPECT(condition) \
    if (!(condition)) petapy_emulator::fail("index outside its view")

using petapy_emulator::blockDim;
using petapy_emulator::blockIdx;
using petapy_emulator::gridDim;
using petapy_emulator::threadIdx;

struct alignas(16) float4 {
    float x, y, z, w;
};

#define MATH_FUNCTION(name)                                          \
    inline float name##f(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
MATH_FUNCTION(fabs)
MATH_FUNCTION(sqrt)
MATH_FUNCTION(exp)
MATH_FUNCTION(log)
MATH_FUNCTION(log1p)
MATH_FUNCTION(sin)
MATH_FUNCTION(cos)
MATH_FUNCTION(tanh)
MATH_FUNCTION(floor)
MATH_FUNCTION(rint)
#define powf __builtin_powf
#define pow __builtin_pow
#define fmodf __builtin_fmodf
#define fmod __builtin_fmod
#define fmaf __builtin_fmaf
#define fma __builtin_fma
#define __popc __builtin_popcount
#define __ffs __builtin_ffs

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
template <class T> unsigned short half_bits(T value) {
    return __builtin_bit_cast(unsigned short, _Float16(value));
}
inline float half_value(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

template <class T> T in_register(T value) { return value; }
template <class T> T __ldg(const T *address) { return *address; }
inline void prefetch(const void *) {}
inline void __threadfence() {}
inline int atomicExch(int *address, int value) {
    const int old = *address;
    *address = value;
    return old;
}
inline int atomicMax(int *address, int value) { return atomicExch(address, max(*address, value)); }
inline unsigned atomicInc(unsigned *counter, unsigned limit) {
    const unsigned old = *counter;
    *counter = old >= limit ? 0 : old + 1;
    return old;
}

// Only a kernel with barriers needs fibers. Each barrier that is compiled leaves a byte in a section of its own.
#define MARK_BARRIER asm(".pushsection barrier_marks, \"a\"\n.byte 0\n.popsection")
// So that the section always exists.
MARK_BARRIER;

inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
    MARK_BARRIER;
    return petapy_emulator::wait_for_block(vote, line);
}
inline void __syncthreads(int line = __builtin_LINE()) { __syncthreads_or(false, line); }

namespace petapy_emulator {
// A value from each lane of the warp.
template <class T> struct Lanes {
    static_assert(sizeof(T) <= sizeof(Message));
    const Message *messages;
    Lanes(unsigned mask, T own, int line) : messages(exchange_in_warp(mask, &own, sizeof own, line)) {
        MARK_BARRIER;
    }
    const T &operator[](int lane) const { return reinterpret_cast<const T &>(messages[lane]); }
};
}  // namespace petapy_emulator

inline void __syncwarp(int line = __builtin_LINE()) { petapy_emulator::Lanes<bool>(~0u, true, line); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32, int line = __builtin_LINE()) {
    EXPECT(width == 32);
    return petapy_emulator::Lanes<T>(mask, value, line)[lane % 32];
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int by, int width = 32, int line = __builtin_LINE()) {
    const int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane + by < 32 ? lane + by : lane, width, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int by, int width = 32, int line = __builtin_LINE()) {
    const int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane >= by ? lane - by : lane, width, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
    const petapy_emulator::Lanes<bool> votes(mask, vote, line);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= unsigned(votes[lane]) << lane;
    return bits;
}

// TF32 is float32 without its 13 lowest bits.
inline float cut_to_tf32(float value) { return __uint_as_float(__float_as_uint(value) & ~0x1FFFu); }
inline float round_to_tf32(float value) {
    return value != value ? value : cut_to_tf32(__uint_as_float(__float_as_uint(value) + 0x1000u));
}

// The instruction mma.m16n8k8, with its distribution of elements over the lanes.
inline void mma_tf32(float (&sums)[4], const float (&left)[4], const float (&right)[2]) {
    struct Operands {
        float left[4], right[2];
    };
    const Operands own{{left[0], left[1], left[2], left[3]}, {right[0], right[1]}};
    const petapy_emulator::Lanes<Operands> lanes(~0u, own, __LINE__);
    const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    for (int n = 0; n < 4; n++)
        for (int k = 0, column = member * 2 + n % 2; k < 8; k++)
            sums[n] += cut_to_tf32(lanes[group * 4 + k % 4].left[n / 2 + k / 4 * 2]) *
                       cut_to_tf32(lanes[column * 4 + k % 4].right[k / 4]);
}

namespace petapy_emulator {
// `arguments` points to each argument, as for cuLaunchKernel.
template <int... NUMBERS> struct Numbered {
    template <class... Parameters> static void call(void (*kernel)(Parameters...), void **arguments) {
        kernel(*static_cast<Parameters *>(arguments[NUMBERS])...);
    }
};
template <class... Parameters> void call(void (*kernel)(Parameters...), void **arguments) {
    Numbered<__integer_pack(int(sizeof...(Parameters)))...>::call(kernel, arguments);
}
}  // namespace petapy_emulator

// The linker sets these around the variables that start as zero, and around the marks.
extern "C" [[gnu::visibility("hidden")]] char __bss_start[], _end[];
extern "C" [[gnu::visibility("hidden")]] const char __start_barrier_marks[], __stop_barrier_marks[];

#define EXPORT_KERNEL(name)                                                                \
    extern "C" [[gnu::visibility("default")]] const petapy_emulator::Kernel emulated_kernel{ \
        [](void **arguments) { petapy_emulator::call(name, arguments); }, __bss_start, _end,   \
        __start_barrier_marks, __stop_barrier_marks};
