// Messages of spikes, as petapy.ir.mail lays them out. The grid is one warp.

enum { LETTER_LAYER, LETTER_PLACE, LETTER_COUNT, HEAD_WORDS };

__device__ inline void post_letters(Index layer, View<const int> count, View<const int> neurons,
                                    View<const float> values, View<const int> numbers, View<const int> places,
                                    View<int> counts, View<int> message) {
    const Index lane = threadIdx.x;
    Index used = message[0];
    __syncwarp();
    for (Index b = 0; b < counts.shape.b; b++) {
        const Index spikes = count(b, 0, 0, 0), letter = 1 + used;
        if (lane == 0) counts(b, 0, 0, 0) = 0;
        if (!spikes) continue;
        if (lane == 0) {
            message[letter + LETTER_LAYER] = layer;
            message[letter + LETTER_PLACE] = places(b, 0, 0, 0);
            message[letter + LETTER_COUNT] = spikes;
        }
        for (Index spike = lane; spike < spikes; spike += WARP) {
            message[letter + HEAD_WORDS + spike] = numbers[neurons(b, 0, 0, spike)];
            message[letter + HEAD_WORDS + spikes + spike] = int(__float_as_uint(values(b, 0, 0, spike)));
        }
        used += HEAD_WORDS + 2 * spikes;
    }
    if (lane == 0) message[0] = used;
}

// If the letter's neurons all come after those of the list, the lanes append them. Otherwise one lane merges.
__device__ inline void merge_letter(View<const int> inbox, Index letter, View<int> count, View<int> neurons,
                                    View<float> values) {
    const Index lane = threadIdx.x, place = inbox[letter + LETTER_PLACE], spikes = inbox[letter + LETTER_COUNT];
    const Index first = letter + HEAD_WORDS;
    Index held = count(place, 0, 0, 0);
    const bool appends = !held || neurons(place, 0, 0, held - 1) < inbox[first];
    __syncwarp();
    if (lane == 0) count(place, 0, 0, 0) = held + spikes;
    for (Index spike = appends || lane == 0 ? spikes - 1 - lane : -1; spike >= 0; spike -= appends ? WARP : 1) {
        const int neuron = inbox[first + spike];
        for (; held && neurons(place, 0, 0, held - 1) > neuron; held--) {
            neurons(place, 0, 0, held + spike) = neurons(place, 0, 0, held - 1);
            values(place, 0, 0, held + spike) = values(place, 0, 0, held - 1);
        }
        neurons(place, 0, 0, held + spike) = neuron;
        values(place, 0, 0, held + spike) = __uint_as_float(unsigned(inbox[first + spikes + spike]));
    }
    __syncwarp();
}

__device__ inline void take_letters(Index layer, Index ranks, View<const int> inbox, View<int> count,
                                    View<int> neurons, View<float> values) {
    for (Index rank = 0; rank < ranks; rank++) {
        const Index start = 1 + rank * inbox[0], end = start + 1 + inbox[start];
        for (Index letter = start + 1; letter < end; letter += HEAD_WORDS + 2 * inbox[letter + LETTER_COUNT])
            if (inbox[letter + LETTER_LAYER] == layer) merge_letter(inbox, letter, count, neurons, values);
    }
}
