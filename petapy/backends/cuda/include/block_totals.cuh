// Joins the totals of many threads in a fixed tree: lanes, then warps, then blocks.

// Lane 0 gets the result.
template <class Reduction> __device__ __forceinline__ void join_lanes(Reduction &total) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        total.add(__shfl_down_sync(ALL_LANES, total.value, distance));
}

template <class Reduction, class Target> struct Destination {
    typedef typename Reduction::Value Value;
    Reduction total;
    View<Value> parts;
    Target *target;

    // Thread 0 gets the result.
    __device__ __forceinline__ void join_threads() {
        __shared__ Value of_warp[WARP];
        join_lanes(total);
        if (blockDim.x == WARP) return;
        if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = total.value;
        __syncthreads();
        if (threadIdx.x == 0)
            for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) total.add(of_warp[warp]);
        __syncthreads();  // the next reduction of this type uses the same array
    }

    // Parts are volatile, so that they bypass the cache that each multiprocessor has for itself.
    __device__ __forceinline__ volatile Value &part(Index group, Index number) const {
        return parts(0, 0, group, number);
    }

    __device__ __forceinline__ void join_parts(Index group, Index count) {
        total = Reduction();
        for (Index number = threadIdx.x; number < count; number += WARP) total.add(part(group, number));
        join_lanes(total);
    }
};

template <class Reduction, class Target>
__device__ __forceinline__ Destination<Reduction, Target>
destination(Reduction total, View<typename Reduction::Value> parts, Target &target) {
    return {total, parts, &target};
}

// Each run of `parts` blocks is one group, with one result for each destination. Whichever block of a group
// ends last joins the parts, in the order of their numbers. So no second kernel is needed, and timing decides
// only who adds, never in which order.
template <class... Destinations>
__device__ __forceinline__ void store_block_totals(Index parts, View<unsigned> arrivals,
                                                   Destinations... each) {
    (each.join_threads(), ...);
    if (threadIdx.x >= WARP) return;
    if (parts > 1) {
        const Index group = quotient(blockIdx.x, parts);
        unsigned earlier = 0;
        if (threadIdx.x == 0) {
            ((each.part(group, modulo(blockIdx.x, parts)) = each.total.value), ...);
            __threadfence();  // whoever sees the arrival also sees the part
            earlier = atomicInc(&arrivals[group], unsigned(parts - 1));  // the last one wraps it to zero
            __threadfence();
        }
        if (__shfl_sync(ALL_LANES, earlier, 0) != unsigned(parts - 1)) return;
        __syncwarp();  // the other lanes read only after lane 0's fence
        (each.join_parts(group, parts), ...);
    }
    if (threadIdx.x == 0) (each.total.store(*each.target), ...);
}
