// Joins the totals of many threads in a fixed tree: lanes, then warps, then blocks.

// Lane 0 gets the result.
template <class Reduction> __device__ __forceinline__ void join_lanes(Reduction &total) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        total.add(__shfl_down_sync(ALL_LANES, total.value, distance));
}

template <class Reduction, class Target> struct Destination {
    typedef typename Reduction::Value Value;
    Reduction &total;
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

    __device__ __forceinline__ void join_parts(Index group) {
        total = Reduction();
        for (Index number = threadIdx.x; number < parts.shape.f; number += WARP) total.add(part(group, number));
        join_lanes(total);
    }
};

template <class Reduction, class Target>
__device__ __forceinline__ Destination<Reduction, Target>
destination(Reduction &total, View<typename Reduction::Value> parts, Target &target) {
    return {total, parts, &target};
}

// The block's totals so far become one part of a group, and start again from nothing.
template <class... Destinations>
__device__ __forceinline__ void store_part(Index group, Index number, Destinations... each) {
    (each.join_threads(), ...);
    if (threadIdx.x == 0) ((each.part(group, number) = each.total.value), ...);
    ((each.total = {}), ...);
}

// A group has one result for each destination. Whichever of its blocks ends last joins the parts, in the order
// of their numbers. So no second kernel is needed, and timing decides only who adds, never in which order.
template <class... Destinations>
__device__ __forceinline__ void join_in_last_block(Index group, Index blocks, View<unsigned> arrivals,
                                                   Destinations... each) {
    if (threadIdx.x >= WARP) return;
    unsigned earlier = 0;
    if (threadIdx.x == 0) {
        __threadfence();  // whoever sees the arrival also sees the part
        earlier = atomicInc(&arrivals[group], unsigned(blocks - 1));  // the last one wraps it to zero
        __threadfence();
    }
    if (__shfl_sync(ALL_LANES, earlier, 0) != unsigned(blocks - 1)) return;
    __syncwarp();  // the other lanes read only after lane 0's fence
    (each.join_parts(group), ...);
    if (threadIdx.x == 0) (each.total.store(*each.target), ...);
}

// Each run of `blocks` blocks is one group, and each block one part.
template <class... Destinations>
__device__ __forceinline__ void store_block_totals(Index blocks, View<unsigned> arrivals,
                                                   Destinations... each) {
    if (blocks == 1) {
        (each.join_threads(), ...);
        if (threadIdx.x == 0) (each.total.store(*each.target), ...);
    } else {
        store_part(quotient(blockIdx.x, blocks), modulo(blockIdx.x, blocks), each...);
        join_in_last_block(quotient(blockIdx.x, blocks), blocks, arrivals, each...);
    }
}
