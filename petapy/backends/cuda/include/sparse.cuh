// Listed synapses. No two threads write one value at once, so no sum depends on timing.

// As petapy.ir.sparse.Outgoing and Incoming.
template <class Weight> struct Outgoing {
    View<const int> starts, targets;
    View<Weight> weights;
};
struct Incoming {
    View<const int> starts, sources, synapses;
};

// A warp takes `length` neurons of one batch element. `counts` is (batch, 1, 1, chunks).
// The first pass fills `counts`. The second writes one ascending list for each element, and its length.
template <bool LISTS>
__device__ __forceinline__ void find_spikes(View<const float> source, Index length, View<int> counts,
                                            View<int> spikes, View<float> values, View<int> totals) {
    const Index warp = quotient(thread_number(), WARP), lane = threadIdx.x % WARP;
    if (warp >= counts.shape.size()) return;
    const Point chunk = counts.shape.point(warp);
    int count = 0;
    if (LISTS) {
        for (Index earlier = lane; earlier < chunk.f; earlier += WARP) count += counts(chunk.b, 0, 0, earlier);
        for (int distance = WARP / 2; distance; distance /= 2) count += __shfl_down_sync(ALL_LANES, count, distance);
        count = __shfl_sync(ALL_LANES, count, 0);
    }
    const Index end = min((chunk.f + 1) * length, spikes.shape.f);
    for (Index first = chunk.f * length; first < end; first += WARP) {
        const Point at = source.shape.point(first + lane);
        const float value = first + lane < end ? source(chunk.b, at.y, at.x, at.f) : 0.0f;
        const unsigned votes = __ballot_sync(ALL_LANES, value != 0.0f);
        if (LISTS && value != 0.0f) {
            spikes(chunk.b, 0, 0, count + votes_before(votes)) = int(first + lane);
            values(chunk.b, 0, 0, count + votes_before(votes)) = value;
        }
        count += __popc(votes);
    }
    if (lane == 0 && !LISTS) counts(chunk) = count;
    if (lane == 0 && LISTS && chunk.f == counts.shape.f - 1) totals(chunk.b, 0, 0, 0) = count;
}

// The first synapse from `first` to `end` whose target is at least `wanted`.
__device__ __forceinline__ int first_reaching(View<const int> targets, int first, int end, Index wanted) {
    while (first < end) {
        const int middle = first + (end - first) / 2;
        if (targets[middle] < wanted) first = middle + 1;
        else end = middle;
    }
    return first;
}

// A warp owns TILE targets. Each lane finds one spike's synapses onto those; then all add them, spike by spike.
template <int WARPS, int TILE>
__device__ __forceinline__ void scatter_spikes(View<const int> spikes, View<const float> values,
                                               View<const int> totals, Outgoing<const float> synapses,
                                               View<float> target, Extent tiles, bool accumulate) {
    __shared__ float all_sums[WARPS][TILE];
    if (quotient(thread_number(), WARP) >= tiles.size()) return;
    float *sums = all_sums[threadIdx.x / WARP];
    const Point tile = tiles.point(quotient(thread_number(), WARP));
    const Index lane = threadIdx.x % WARP, lowest = tile.f * TILE, highest = min(lowest + TILE, target.shape.f);
    for (Index n = lowest + lane; n < highest; n += WARP) sums[n - lowest] = accumulate ? target(tile.b, 0, 0, n) : 0.0f;
    __syncwarp();
    const Index total = totals(tile.b, 0, 0, 0);
    for (Index entry = lane; entry - lane < total; entry += WARP) {
        int first = 0, end = 0;
        float value = 0.0f;
        if (entry < total) {
            const int neuron = spikes(tile.b, 0, 0, entry);
            value = values(tile.b, 0, 0, entry);
            first = first_reaching(synapses.targets, synapses.starts[neuron], synapses.starts[neuron + 1], lowest);
            end = first_reaching(synapses.targets, first, synapses.starts[neuron + 1], highest);
        }
        for (unsigned waiting = __ballot_sync(ALL_LANES, first < end); waiting; waiting &= waiting - 1) {
            const int finder = __popc(~waiting & (waiting - 1));
            const Index from = __shfl_sync(ALL_LANES, first, finder), to = __shfl_sync(ALL_LANES, end, finder);
            const float activity = __shfl_sync(ALL_LANES, value, finder);
            for (Index synapse = from + lane; synapse < to; synapse += WARP)
                sums[synapses.targets[synapse] - lowest] += activity * synapses.weights[synapse];
            __syncwarp();  // the next spike may reach the same targets
        }
    }
    for (Index n = lowest + lane; n < highest; n += WARP) target(tile.b, 0, 0, n) = sums[n - lowest];
}

// As petapy.ir.sparse.PairSparse.
struct Pairing {
    View<const float> source, source_trace, target, target_trace;
    float lowest, highest;
    __device__ __forceinline__ void change(float &weight, Index pre, Index post) const {
        float sum = 0.0f;
        for (Index b = 0; b < source.shape.b; b++)
            sum += source_trace(b, 0, 0, pre) * target(b, 0, 0, post) + source(b, 0, 0, pre) * target_trace(b, 0, 0, post);
        const float moved = weight + sum;
        if (sum != 0.0f) weight = moved < lowest ? lowest : moved > highest ? highest : moved;
    }
};

__device__ __forceinline__ bool is_active_in_batch(View<const float> neurons, Index neuron) {
    bool active = false;
    for (Index b = 0; b < neurons.shape.b; b++) active |= neurons(b, 0, 0, neuron) != 0.0f;
    return active;
}

// A warp for each source, and then for each target, which takes the synapses whose sources are silent.
__device__ __forceinline__ void pair_spikes(Pairing pairing, Outgoing<float> synapses, Incoming incoming) {
    const Index pre = quotient(thread_number(), WARP), post = pre - pairing.source.shape.f, lane = threadIdx.x % WARP;
    if (post < 0) {
        if (!is_active_in_batch(pairing.source, pre)) return;
        for (Index synapse = synapses.starts[pre] + lane; synapse < synapses.starts[pre + 1]; synapse += WARP)
            pairing.change(synapses.weights[synapse], pre, synapses.targets[synapse]);
    } else if (post < pairing.target.shape.f && is_active_in_batch(pairing.target, post)) {
        for (Index entry = incoming.starts[post] + lane; entry < incoming.starts[post + 1]; entry += WARP)
            if (!is_active_in_batch(pairing.source, incoming.sources[entry]))
                pairing.change(synapses.weights[incoming.synapses[entry]], incoming.sources[entry], post);
    }
}
