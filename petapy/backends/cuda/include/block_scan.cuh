// Numbers the items of all threads of a block, in the order of the threads. All threads must call these.

struct Scan {
    Index before, total;
};

// The sum over this lane and those before it, for the first LANES lanes.
template <int LANES> __device__ __forceinline__ Index running_sum(Index sum) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
        const Index earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        if (threadIdx.x % WARP >= distance) sum += earlier;
    }
    return sum;
}

template <int THREADS> __device__ __forceinline__ Scan scan_block(Index count) {
    constexpr int WARPS = THREADS / WARP;
    __shared__ Index of_warp[WARPS];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const Index in_warp = running_sum<WARP>(count);
    __syncthreads();  // the previous scan is used, and so is whatever its caller shared
    if (lane == WARP - 1) of_warp[warp] = in_warp;
    __syncthreads();
    const Index in_block = running_sum<WARPS>(lane < WARPS ? of_warp[lane] : 0);
    const Index before_warp = __shfl_sync(ALL_LANES, in_block, warp) - of_warp[warp];
    return {before_warp + in_warp - count, __shfl_sync(ALL_LANES, in_block, WARPS - 1)};
}

// The item `within` of the thread `owner`, which is the block's item `number`.
struct Item {
    bool exists;
    int owner;
    Index within, number;
};

// Each thread has `count` items, and the block takes them in order, one for each thread at a time. All threads
// call `take(item)` equally often. `share()` may leave in shared memory what `take` must know of an owner.
// Returns the number of items. Calls may nest, since each type of `take` has its own shared memory.
template <int THREADS, class Share, class Take>
__device__ __forceinline__ Index deal_items(Index count, Share share, Take take) {
    __shared__ Index starts[THREADS];
    if (!__syncthreads_or(count > 0)) return 0;
    const Scan scan = scan_block<THREADS>(count);
    starts[threadIdx.x] = scan.before;
    share();
    __syncthreads();
    for (Index number = threadIdx.x; number - threadIdx.x < scan.total; number += THREADS) {
        int owner = 0;
#pragma unroll
        for (int step = THREADS / 2; step; step /= 2)
            if (starts[owner + step] <= number) owner += step;
        take(Item{number < scan.total, owner, number - starts[owner], number});
    }
    return scan.total;
}
