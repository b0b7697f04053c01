// Delivers spikes through rows of synapses. A block owns a tile of targets, and works in three rounds, in each
// of which a thread takes one thing: a delay of a projection, a spike that has this delay, a synapse of that
// spike onto the tile. So the loads of a round are all under way at once. A target adds its inputs in the order
// of projection, delay, source and synapse, as on the host, however the targets are cut into tiles.

// These three are the rows of the tables that kernels/listed.py makes. Targets count from the start of a field.
struct TargetTile {
    float *sums;
    long long sums_per_element, first_target, length, accumulates, first_delay, end_delay;
};
struct Delay {
    int projection, number, lag;
};
struct Projection {
    const int *counts, *neurons;
    const float *values;
    long long slots, list_length;
    const DirectoryWord *directory;
    long long words;
    const int *runs;
    const unsigned short *targets;
    const float *weights;
    long long weights_per_element, weights_per_synapse, first_target;

    __device__ __forceinline__ Span run(int neuron, int delay) const {
        const DirectoryWord word = directory[neuron * words + delay / 32];
        const int number = word.run(delay);
        return number < 0 ? Span{0, 0} : Span{runs[number], runs[number + 1]};
    }

    // The two searches go together, so that they wait for memory together.
    __device__ __forceinline__ Span onto(Span run, const TargetTile &tile) const {
        const int lowest = int(tile.first_target - first_target), beyond = lowest + int(tile.length);
        Span low = run, high = run;
        while (low.first < low.end || high.first < high.end) {
            const Index low_middle = low.first + (low.end - low.first) / 2;
            const Index high_middle = high.first + (high.end - high.first) / 2;
            const bool is_low_before = low_middle < low.end && targets[low_middle] < lowest;
            const bool is_high_before = high_middle < high.end && targets[high_middle] < beyond;
            low = is_low_before ? Span{low_middle + 1, low.end} : Span{low.first, low_middle};
            high = is_high_before ? Span{high_middle + 1, high.end} : Span{high.first, high_middle};
        }
        return {low.first, high.first};
    }

    __device__ __forceinline__ const float *weight(Index b, Index synapse) const {
        return weights + b * weights_per_element + synapse * weights_per_synapse;
    }
};

// Threads that add to one sum do so in the order of their numbers: in each turn, the first that still waits has
// the highest ticket. All threads must call this, and all tickets are zero before and after it.
template <int THREADS>
__device__ __forceinline__ void add_in_order(bool adds, float &sum, int &highest_ticket, float amount) {
    bool waits = adds;
    int ticket = -int(threadIdx.x);
    do {
        ticket += THREADS;
        if (waits) atomicMax(&highest_ticket, ticket);
        __syncthreads();
        if (waits && highest_ticket == ticket) sum += amount, waits = false;
    } while (__syncthreads_or(waits));
    if (adds) atomicExch(&highest_ticket, 0);
    __syncthreads();
}

template <int THREADS, int LONGEST_TILE>
__device__ __forceinline__ void deliver_to_tile(const TargetTile tile, Index b, Index batch, const Delay *delays,
                                                const Projection *projections, long long step) {
    __shared__ float sums[LONGEST_TILE];
    __shared__ int tickets[LONGEST_TILE];
    __shared__ struct {
        int projection, first_synapse;
        float value;
    } spikes[THREADS];
    float *const stored = tile.sums + b * tile.sums_per_element;
    for (int n = threadIdx.x; n < tile.length; n += THREADS) sums[n] = tile.accumulates ? stored[n] : 0.0f, tickets[n] = 0;

    const auto list_of = [&](Delay delay) {
        return ring_slot(&step, 0, delay.lag, projections[delay.projection].slots) * batch + b;
    };
    const auto take_synapse = [&](Item item) {
        int target = 0;
        float amount = 0.0f;
        if (item.exists) {
            const Projection &projection = projections[spikes[item.owner].projection];
            const Index synapse = spikes[item.owner].first_synapse + item.within;
            target = int(projection.first_target - tile.first_target) + projection.targets[synapse];
            amount = spikes[item.owner].value * *projection.weight(b, synapse);
        }
        add_in_order<THREADS>(item.exists, sums[target], tickets[target], amount);
    };
    for (long long first = tile.first_delay; first < tile.end_delay; first += THREADS) {
        const auto take_spike = [&](Item item) {
            const Delay delay = delays[item.exists ? first + item.owner : first];
            Span synapses{0, 0};
            float value = 0.0f;
            if (item.exists) {
                const Projection &projection = projections[delay.projection];
                const long long entry = list_of(delay) * projection.list_length + item.within;
                value = projection.values[entry];
                synapses = projection.onto(projection.run(projection.neurons[entry], delay.number), tile);
                if (synapses.first < synapses.end) prefetch(projection.weight(b, synapses.first));
            }
            const auto share = [&] { spikes[threadIdx.x] = {delay.projection, int(synapses.first), value}; };
            deal_items<THREADS>(synapses.end - synapses.first, share, take_synapse);
        };
        Index count = 0;
        if (first + threadIdx.x < tile.end_delay) {
            const Delay delay = delays[first + threadIdx.x];
            count = projections[delay.projection].counts[list_of(delay)];
        }
        deal_items<THREADS>(count, [] {}, take_spike);
    }
    for (int n = threadIdx.x; n < tile.length; n += THREADS) stored[n] = sums[n];
}
