// Lets two launches share one piece of work: one takes the batch elements with little activity, the other the rest.

constexpr int SAMPLES = 512;
// Neighbours come from memory together.
constexpr int ADJACENT_SAMPLES = 8;

// Whether more than `limit` of the sampled neurons are active, in the batch elements of one group. The sample
// depends only on the group's shape, so all blocks of both twins agree. All threads must call this.
template <int THREADS>
__device__ __forceinline__ bool is_crowded(View<const float> source, Extent group, Index number, Index limit) {
    Index active = 0;
#pragma unroll
    for (int turn = 0; turn < SAMPLES / THREADS; turn++) {
        const unsigned sample = turn * THREADS + threadIdx.x;
        // Multiples of the golden ratio, in units of 2^-32, fall in step with no row and no feature.
        const unsigned long long fraction = sample / ADJACENT_SAMPLES * 0x9E3779B9u;
        const Index first = Index(fraction * group.size() >> 32) / ADJACENT_SAMPLES * ADJACENT_SAMPLES;
        const Point at = group.point(modulo(first + sample % ADJACENT_SAMPLES, group.size()));
        active += source(at + Point{number * group.b, 0, 0, 0}) != 0.0f;
    }
    return scan_block<THREADS>(active).total > limit;
}
