// Lists the neurons of a layer that are not zero, in rising order. A block searches one chunk of a batch element.

// A bit for each of WARP neurons in a row. The threads of a block take the rows in order, from `first` on.
template <class Activity>
__device__ __forceinline__ unsigned active_bits(Activity activity, Index first, Index neurons) {
    const int lane = threadIdx.x % WARP;
    const Index of_warp = first + (threadIdx.x - lane) * WARP;
    unsigned bits = 0;
    if (of_warp >= neurons) return bits;
    float loaded[WARP];
#pragma unroll
    for (int row = 0; row < WARP; row++) {
        const Index neuron = of_warp + row * WARP + lane;
        loaded[row] = neuron < neurons ? activity(neuron) : 0.0f;
    }
#pragma unroll
    for (int row = 0; row < WARP; row++) {
        const unsigned votes = __ballot_sync(ALL_LANES, loaded[row] != 0.0f);
        if (row == lane) bits = votes;
    }
    return bits;
}

struct SpikeLists {
    View<int> count, neurons;
    View<float> values;
};

// Where the blocks of a large layer leave their own lists. `counts` is (batch, 1, 1, chunks).
struct ChunkLists {
    View<int> counts, neurons;
    View<unsigned> arrivals;
};

template <int THREADS>
__device__ __forceinline__ void list_spikes_of(View<const float> source, SpikeLists lists, ChunkLists found) {
    constexpr int CHUNK = THREADS * WARP;
    const Point chunk = found.counts.shape.point(blockIdx.x);
    const Index b = chunk.b, chunks = found.counts.shape.f, first = chunk.f * CHUNK;
    const Extent layer{1, source.shape.y, source.shape.x, source.shape.f};
    const auto activity = [&](Index neuron) { return source(layer.point(neuron) + Point{b, 0, 0, 0}); };
    const auto enter = [&](Index entry, Index neuron) {
        lists.neurons(b, 0, 0, entry) = int(neuron);
        lists.values(b, 0, 0, entry) = activity(neuron);
    };

    unsigned bits = active_bits(activity, first, layer.size());
    const Scan scan = scan_block<THREADS>(__popc(bits));
    for (Index entry = scan.before; bits; bits &= bits - 1, entry++) {
        const Index neuron = first + threadIdx.x * WARP + __ffs(bits) - 1;
        if (chunks == 1) enter(entry, neuron);
        else found.neurons(b, 0, 0, first + entry) = int(neuron);
    }
    if (threadIdx.x == 0) (chunks == 1 ? lists.count(b, 0, 0, 0) : found.counts(chunk)) = int(scan.total);
    if (chunks == 1) return;

    // Whichever block ends last joins the lists. It reads past the cache that its multiprocessor has for itself.
    const auto fresh = [](const volatile int &value) -> int { return value; };
    __threadfence();
    __syncthreads();  // whoever sees the arrival also sees the whole block's list
    bool is_last = false;
    if (threadIdx.x == 0) {
        is_last = atomicInc(&found.arrivals[b], unsigned(chunks - 1)) == unsigned(chunks - 1);
        __threadfence();
    }
    if (!__syncthreads_or(is_last)) return;
    Index total = 0;
    for (Index first_chunk = 0; first_chunk < chunks; first_chunk += THREADS) {
        const Index own = first_chunk + threadIdx.x, before = total;
        const auto copy = [&](Item spike) {
            const Index place = (first_chunk + spike.owner) * CHUNK + spike.within;
            if (spike.exists) enter(before + spike.number, fresh(found.neurons(b, 0, 0, place)));
        };
        total += deal_items<THREADS>(own < chunks ? fresh(found.counts(b, 0, 0, own)) : 0, [] {}, copy);
    }
    if (threadIdx.x == 0) lists.count(b, 0, 0, 0) = int(total);
}
