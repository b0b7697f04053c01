// The types that every kernel uses. Index is int, or long long in a kernel that has very large arrays.

#ifndef EMULATED
// The emulator stops a kernel where this is false.
#define EXPECT(condition)

__device__ inline void prefetch(const void *address) { asm volatile("prefetch.L1 [%0];" ::"l"(address)); }

__device__ inline unsigned short half_bits(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
__device__ inline unsigned short half_bits(double value) {
    unsigned short bits;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    return bits;
}
__device__ inline float half_value(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#endif

[[maybe_unused]] constexpr int WARP = 32;
[[maybe_unused]] constexpr unsigned ALL_LANES = 0xFFFFFFFFu;

struct Half {
    unsigned short bits;
    Half() = default;
    __device__ explicit Half(float value) : bits(half_bits(value)) {}
    __device__ explicit Half(double value) : bits(half_bits(value)) {}
    __device__ operator float() const { return half_value(bits); }
};

// Batch element, row, column and feature.
struct Point {
    Index b, y, x, f;
    __device__ __forceinline__ Point operator+(Point other) const {
        return {b + other.b, y + other.y, x + other.x, f + other.f};
    }
};

// For numbers that are not negative. Unsigned division takes fewer instructions.
__device__ __forceinline__ Index quotient(Index number, Index divisor) {
    return UnsignedIndex(number) / UnsignedIndex(divisor);
}
__device__ __forceinline__ Index modulo(Index number, Index divisor) {
    return UnsignedIndex(number) % UnsignedIndex(divisor);
}
__device__ __forceinline__ bool is_within(Index position, Index length) {
    return UnsignedIndex(position) < UnsignedIndex(length);
}

struct Extent {
    Index b, y, x, f;
    __device__ __forceinline__ Index size() const { return b * y * x * f; }
    // The point with this number, where the feature runs fastest.
    __device__ __forceinline__ Point point(Index number) const {
        const Index site = quotient(number, f), row = quotient(site, x);
        return {quotient(row, y), modulo(row, y), modulo(site, x), modulo(number, f)};
    }
};

template <class T> struct View {
    T *data;
    Extent shape;
    Point strides;
    __device__ __forceinline__ T &operator()(Index b, Index y, Index x, Index f) const {
        EXPECT(is_within(b, shape.b) && is_within(y, shape.y) && is_within(x, shape.x) &&
               is_within(f, shape.f));
        return data[b * strides.b + y * strides.y + x * strides.x + f * strides.f];
    }
    __device__ __forceinline__ T &operator()(Point at) const { return (*this)(at.b, at.y, at.x, at.f); }
    // For a view that varies only along its last axis.
    __device__ __forceinline__ T &operator[](Index f) const { return (*this)(0, 0, 0, f); }
};

// The positions from `first` up to, but not including, `end`.
struct Span {
    Index first, end;
};

__device__ __forceinline__ Index floor_quotient(Index number, Index divisor) {
    return number >= 0 ? quotient(number, divisor) : -quotient(divisor - 1 - number, divisor);
}

// As petapy.ir.delivery.TapAxis.
struct Axis {
    Index source_step, target_step, taps, offset;
    __device__ __forceinline__ Index tap(Index source, Index target) const {
        return target * target_step - source * source_step + offset;
    }
    __device__ __forceinline__ Index first_target(Index source) const {
        return -floor_quotient(offset - source * source_step, target_step);
    }
    // Those of `count` sources that reach this target.
    __device__ __forceinline__ Span sources(Index target, Index count) const {
        const Index highest_tap = tap(0, target);
        return {max(floor_quotient(highest_tap - taps, source_step) + 1, Index(0)),
                min(floor_quotient(highest_tap, source_step) + 1, count)};
    }
};

__device__ __forceinline__ Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ __forceinline__ long long ring_slot(const long long *clock, int steps_ahead, long long lag,
                                               long long slots) {
    if (slots == 1) return 0;
    const long long slot = (*clock + steps_ahead - lag) % slots;
    return slot < 0 ? slot + slots : slot;
}

// From C's remainder, which has the sign of the number, to NumPy's, which has that of the divisor.
template <class Rest, class T> __device__ __forceinline__ Rest floor_remainder(Rest rest, T divisor) {
    return rest != 0 && (rest > 0) != (divisor > 0) ? rest + divisor : rest;
}

template <class Unsigned> __device__ Unsigned whole_power(Unsigned base, Unsigned exponent) {
    Unsigned power = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2) power *= base;
    return power;
}
